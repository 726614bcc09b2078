import os
import uuid
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import Any

import pytest
from e2b import (
    AuthenticationException,
    Sandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxQuery,
    SandboxState,
)
from support import Create, eventually, newer_client, state


def listed(**query: Any) -> list[str]:
    pages = Sandbox.list(SandboxQuery(**query), limit=1)
    found = []
    while pages.has_next:
        found += [each.sandbox_id for each in pages.next_items()]
    return found


def seconds_left(sandbox: Sandbox) -> float:
    return (sandbox.get_info().end_at - datetime.now(UTC)).total_seconds()


@pytest.mark.smoke
def test_this_is_the_client_that_was_meant() -> None:
    assert version("e2b") == os.environ["EXPECTED_E2B_VERSION"]


@pytest.mark.smoke
def test_from_create_to_kill(create: Create) -> None:
    sandbox = create(metadata={"purpose": "test"})
    info = sandbox.get_info()
    assert (info.template_id, info.metadata) == ("base", {"purpose": "test"})
    assert (info.state, info.cpu_count, info.memory_mb) == (SandboxState.RUNNING, 1, 512)
    assert 240 < seconds_left(sandbox) <= 300
    assert sandbox.is_running()

    sandbox.set_timeout(100)
    assert seconds_left(sandbox) <= 100
    sandbox.connect(timeout=1000)
    sandbox.connect(timeout=10)
    assert 900 < seconds_left(sandbox) <= 1000

    assert sandbox.kill()
    assert (sandbox.is_running(), sandbox.kill()) == (False, False)
    for call in (sandbox.get_info, sandbox.connect, sandbox.pause, lambda: sandbox.set_timeout(9)):
        with pytest.raises(SandboxNotFoundException):
            call()
    assert not Sandbox.kill("notanid")


def test_list_filters_and_pages(create: Create) -> None:
    job = {"job": uuid.uuid4().hex}
    awkward = {"a b": "c&d=é%20"}
    older, newer = create(metadata=job | awkward), create(metadata=job)
    assert listed(metadata=job) == [newer.sandbox_id, older.sandbox_id]
    assert listed(metadata=job | awkward) == [older.sandbox_id]
    older.pause()
    assert listed(metadata=job, state=[SandboxState.PAUSED]) == [older.sandbox_id]
    assert listed(metadata=job, state=[SandboxState.RUNNING]) == [newer.sandbox_id]
    assert state(older) == "paused"
    assert older.kill()
    assert listed(metadata=job) == [newer.sandbox_id]


@newer_client
def test_a_create_is_repeated_by_its_key(create: Create) -> None:
    key = str(uuid.uuid4())
    first, second = (create(idempotency_key=key, metadata={"key": key}) for _ in range(2))
    assert listed(metadata={"key": key}, template="base") == [first.sandbox_id]
    assert second.sandbox_id == first.sandbox_id
    assert listed(metadata={"key": key}, template="another") == []
    assert listed(started_after=datetime.now(UTC) + timedelta(minutes=1)) == []


def test_metrics(sandbox: Sandbox) -> None:
    sample = eventually(sandbox.get_metrics)[-1]
    assert 0 < sample.mem_used < sample.mem_total <= 512 << 20
    assert 0 < sample.disk_used < sample.disk_total <= 4096 << 20
    assert (sample.cpu_count, 0 <= sample.cpu_used_pct <= 100) == (1, True)
    long_ago = datetime.now(UTC) - timedelta(days=1)
    assert sandbox.get_metrics(start=long_ago, end=long_ago + timedelta(hours=1)) == []


def test_refusals(create: Create) -> None:
    with pytest.raises(AuthenticationException):
        create(api_key="e2b_" + "0" * 40)
    with pytest.raises(SandboxException, match=r"404.*no-such-template"):
        create("no-such-template")
    with pytest.raises(SandboxException, match=r"400.*timeout"):
        create(timeout=-1)


@newer_client
def test_what_is_unsupported_says_so(create: Create) -> None:
    job = {"job": uuid.uuid4().hex}
    unsupported: list[dict[str, Any]] = [
        {"network": {"egress_proxy": {"address": "proxy.test:1080"}}},
        {"iam": {"tokens": {"cloud": {"audience": "sts.test", "token_type": "JWT-SVID"}}}},
        {"mcp": {"time": {}}},
    ]
    for options in unsupported:
        with pytest.raises(SandboxException, match="not supported"):
            create(metadata=job, **options)
    assert listed(metadata=job) == []
