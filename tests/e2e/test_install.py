"""Installing, upgrading and removing, each in a throwaway copy of this machine."""

import os
import pty
import re
import shutil
import subprocess
from contextlib import closing, suppress

import pytest
from harness.docs import run_by
from harness.server import BIN, ENV, space
from harness.system import PROJECT, System

AS_TYPED = 'sudo() { "$@"; }; cd "$1"\n'
ANSWER = "space run -- sh -c 'echo $((6 * 7))'"


@pytest.fixture
def system(server, tmp_path):
    with closing(System(tmp_path)) as made:
        made.borrow_image(server)
        yield made


def loaded_late():
    """The packages of the libraries that the source names, which dpkg-shlibdeps cannot see."""
    sources = [each for each in PROJECT.glob("src/**/*.cc") if not each.stem.endswith("_test")]
    text = "".join(each.read_text() for each in sources)
    return {name + version for name, version in re.findall(r'"(lib\w+)\.so\.(\d+)"', text)}


def test_the_package_installs_upgrades_and_leaves_no_process(system):
    [install] = run_by("test_the_package_installs_upgrades_and_leaves_no_process")
    system.run(AS_TYPED + "rm -f build/*.deb\n" + install + "mv build/*.deb ~/space.deb", PROJECT)
    package = system.home / "space.deb"
    depends = system.run('dpkg-deb --field "$1" Depends', package)
    needed = {"libssl3", "libldns3", *loaded_late()}
    assert {"libpq5", "libcurl4"} <= needed <= set(re.findall(r"lib[a-z]+\d", depends))
    system.hide_project()
    assert system.run(ANSWER) == "42"
    assert system.run("dpkg --verify space; zcat /usr/share/man/man1/space.1.gz").startswith(".TH")
    assert "Apache License" in system.run("cat /usr/share/doc/space/copyright")
    assert "xterm.js authors" in system.run("cat /usr/share/doc/space/xterm.js.copyright")

    system.run("space create --name box --allow allowed.test")
    system.run("space exec box -- sh -c 'echo kept > /dev/shm/note'")
    system.run('dpkg --install "$1"', package)
    assert {"space", "space-launcher", "space-gateway", "qemu-system-x86"} <= system.programs()
    system.run("dpkg --purge space")
    assert system.programs() == set()
    assert system.run("ls -d /usr/bin/space /usr/libexec/space || true") == ""

    # It was suspended. This time it outlives its server, and then the package.
    system.run('dpkg --install "$1"', package)
    assert system.run("space exec box -- cat /dev/shm/note; space shutdown") == "kept"
    assert "qemu-system-x86" in system.programs()
    system.run("dpkg --remove space")
    assert system.programs() == set()


def installs_and_uninstalls(system, checkout):
    install, uninstall = run_by("test_cmake_installs_what_runs_without_the_checkout")
    files = "{ find /usr/local/{bin,lib/systemd,libexec,share} ! -type d || true; } | sort"
    before = system.run(files)
    system.run(AS_TYPED + install, checkout)
    hidden = 'mount -t tmpfs none "$1"; cd /\n'
    assert system.run(hidden + ANSWER + '; umount "$1"', checkout) == "42"
    system.run(AS_TYPED + uninstall, checkout)
    assert system.programs() == set()
    assert system.run(files) == before


def test_cmake_installs_what_runs_without_the_checkout(system):
    installs_and_uninstalls(system, PROJECT)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_a_fresh_clone_builds_and_installs(system):
    system.run("git config --global safe.directory '*'; git clone -q \"file://$PROJECT\" clone")
    system.run('mkdir clone/build; cp -a "$PROJECT/build/xterm" clone/build')  # It needs a mirror.
    system.hide_project()
    system.run("cd clone; cmake --preset release; cmake --build --preset release")
    installs_and_uninstalls(system, system.home / "clone")


def test_prune_frees_what_is_outdated_and_keeps_sandboxes(system):
    outdated = system.cache / "base-000000000000"
    outdated.mkdir()
    (outdated / "root.erofs").write_bytes(os.urandom(3 << 20))
    outdated.with_suffix(".lock").touch()
    run = "PATH=$1:$PATH; "
    system.run(run + "space create --name box", BIN)
    report = system.run(run + "space prune", BIN)
    assert re.match(r"Removed base-0+ \(3.*\nFreed 3.*\nDropped the layers", report)
    [current] = system.cache.glob("base-*/")

    system.run(run + "space prune --all", BIN)
    assert not current.exists()
    assert system.run(run + "space suspend box >&2; space exec box -- echo awake", BIN) == "awake"


def test_prune_starts_no_server(tmp_path):
    result = space("prune", "--all", env={"HOME": tmp_path})
    assert (result.returncode, list(tmp_path.iterdir())) == (0, [])
    assert b"no server is running" in result.stderr


def commands(*path):
    """Each command, with the long options that its --help lists."""
    text = space(*path, "--help").stdout.decode()
    inner = re.findall(r"^  ([a-z][a-z-]*)(?:, \w+)? {3,}[A-Z]", text, re.M)
    if not inner:
        yield path, set(re.findall(r"^  (?:-\w,)?(--[a-z0-9-]+)", text, re.M))
    for name in inner:
        yield from commands(*path, name)


def test_the_man_page_and_completions_have_all_that_help_has():
    groff = ["groff", "-man", "-Tutf8", "-ww", "-P-cbou", "-rLL=200n"]
    page = subprocess.run(groff, input=space("__man").stdout, capture_output=True, check=True)
    assert page.stderr == b""
    _, *parts = re.split(r"^   space ([a-z -]+) \[OPTIONS\]", page.stdout.decode(), flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    found = dict(commands())
    assert {" ".join(path) for path in found} == set(sections) > {"run", "template build"}
    for path, options in found.items():
        offered = space("__complete", *path, "--").stdout.decode()
        assert set(re.findall(r"^\S+", offered, re.M)) == options
        described = set(re.findall(r"--[a-z0-9-]+", sections[" ".join(path)]))
        assert options - described <= {"--help", "--data-dir"}


COMPLETIONS = PROJECT / "deploy/completions"
SHELLS = {
    "bash": (["--norc", "--noprofile"], f"source {COMPLETIONS}/space.bash"),
    "zsh": (["-f"], "fpath=($PWD $fpath); autoload compinit; compinit -uD"),
}
TYPED = {
    "space templ": "space template",
    "space template bui": "space template build",  # And `builds`.
    "space run -e A=b:c --memo": "space run -e A=b:c --memory",
    "space run --pull nev": "space run --pull never",
    "space run --policy only-": "space run --policy only-file.json",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_terminal(shell, tmp_path):
    options, setup = SHELLS[shell]
    shutil.copy(COMPLETIONS / "space.zsh", tmp_path / "_space")
    (tmp_path / "only-file.json").touch()
    # Ctrl-A goes to the start of the line, where `echo` keeps it from being run.
    keys = [setup, "bindkey -e", *(f"{typed}\t\x01echo >>lines " for typed in TYPED), "exit\n"]
    ours, theirs = pty.openpty()
    env = {**ENV, "PATH": f"{BIN}:{os.defpath}", "HOME": tmp_path, "TERM": "xterm"}
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(["setsid", "-c", shell, *options], cwd=tmp_path, env=env, **terminal):
        os.close(theirs)
        os.write(ours, "\n".join(keys).encode())
        with suppress(OSError):  # That is how a terminal says that its other end has closed.
            while os.read(ours, 4096):
                pass
    os.close(ours)
    assert (tmp_path / "lines").read_text().splitlines() == list(TYPED.values())


def test_fish_completes(tmp_path):
    (tmp_path / "only-file.json").touch()
    env = {"PATH": f"{BIN}:{os.defpath}", "HOME": tmp_path}
    script = f"source {COMPLETIONS}/space.fish; complete --do-complete $argv[1]"
    for typed, completed in TYPED.items():
        output = subprocess.check_output(["fish", "-Nc", script, typed], cwd=tmp_path, env=env)
        assert output.decode().split()[0] == completed.split()[-1]
