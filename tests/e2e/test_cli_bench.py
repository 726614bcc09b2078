"""`space bench`. No test here asserts a time."""

import json
import re
import signal

from harness.server import eventually, launch


def test_it_measures_everything_and_removes_only_its_own(cli, client, box):
    text = cli("bench", "--rounds", "1", "--disk-mib", "17", "--memory-mib", "1", "--json")
    assert not re.search(r"\d[eE][-+]?\d+,?$", text, re.MULTILINE)
    report = json.loads(text)
    host = client.get("/v1/host").ok()
    assert (report["runtime"], report["emulated"]) == ("qemu", host["accelerator"] == "tcg")
    assert list(report["measures"]) == [
        "create", "command", "reconnect", "suspend", "wake", "fork", "upload", "download",
        "large-suspend", "large-wake", "large-fork",
    ]  # fmt: skip
    for measure in report["measures"].values():
        assert (measure["succeeded"], measure["failed"]) == (1, 0)
        assert measure["p50_ms"] == measure["p99_ms"]
    assert "nonesuch" in cli("bench", "--template", "nonesuch", code=1)
    assert "no measure 'boot'" in cli("bench", "--only", "boot", code=1)
    assert client.sandbox_ids() == [box.id]


def test_a_sandbox_that_cannot_grow_is_not_measured_as_large(server):
    size = ["--disk-mib", "0", "--memory-mib", "4096"]
    with launch(server, "bench", "--only", "large-wake", *size, "--json") as bench:
        measure = json.load(bench.stdout)["measures"]["large-wake"]
        assert (bench.wait(), measure["succeeded"], measure["failed"]) == (1, 0, 1)


def test_an_interrupt_leaves_no_sandbox(server, client):
    with launch(server, "bench", "--only", "command", "--rounds", "10000", "-c", "2") as bench:
        eventually(lambda: len(client.sandbox_ids(label="space-bench")) == 2)
        bench.send_signal(signal.SIGINT)
        assert bench.wait() == 128 + signal.SIGINT
    assert client.sandbox_ids() == []
