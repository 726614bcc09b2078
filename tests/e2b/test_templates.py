"""Builds, from the image in TEST_IMAGE, which has bash and busybox."""

import os
import uuid
from pathlib import Path

import pytest
from e2b import BuildException, Template
from support import Create

IMAGE = os.environ.get("TEST_IMAGE", "")
pytestmark = [
    pytest.mark.builds,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not IMAGE, reason="only the tests of builds start a registry"),
]


def new_name() -> str:
    return f"built-{uuid.uuid4().hex}"


def test_a_template_is_built_with_its_server_running(create: Create, tmp_path: Path) -> None:
    name, log = new_name(), []
    (tmp_path / "index.html").write_text("copied")
    template = (
        Template(file_context_path=tmp_path)
        .from_image(IMAGE)
        .set_envs({"MOOD": "two words"})
        .copy("index.html", "/home/user/index.html")
        .run_cmd(f'echo " by $(id -un), $MOOD" >> index.html # No cache has {name}')
        .set_start_cmd("httpd -f -p 8000", "wget -qO- 127.0.0.1:8000")
    )
    assert not Template.exists(name)
    Template.build(template, name, cpu_count=1, memory_mb=256, on_build_logs=log.append)
    assert Template.exists(name)
    assert any("id -un" in each.message for each in log)
    page = create(name).commands.run("/bin/wget -qO- 127.0.0.1:8000").stdout
    assert page == "copied by user, two words\n"


@pytest.mark.slow
def test_a_failed_step_raises_and_leaves_no_template() -> None:
    name = new_name()
    with pytest.raises(BuildException, match="exit 7"):
        Template.build(Template().from_image(IMAGE).run_cmd("exit 7"), name)
    assert not Template.exists(name)


@pytest.mark.slow
def test_a_template_is_tagged_and_built_upon(create: Create) -> None:
    first, second = new_name(), new_name()
    built = Template.build(Template().from_image(IMAGE).run_cmd("echo one > file"), f"{first}:v1")
    Template.assign_tags(f"{first}:v1", "stable")
    Template.remove_tags(first, "v1")
    assert [each.tag for each in Template.get_tags(built.template_id)] == ["stable"]
    Template.build(Template().from_template(f"{first}:stable").run_cmd("echo two >> file"), second)
    assert create(second).files.read("/home/user/file") == "one\ntwo\n"
