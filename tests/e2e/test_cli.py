"""The command line, as a person or a script uses it."""

import csv
import fcntl
import json
import os
import pty
import random
import signal
import struct
import subprocess
import termios
from collections import Counter

import pytest
from harness.server import ENV, SPACE, eventually, launch, space

TOTALS = """
import collections, csv, json, os
totals = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    totals[row["region"]] += int(row["cents"])
print(json.dumps({"kernel": os.uname().release, "totals": totals}))
"""


def test_run_starts_a_server_and_computes_over_a_real_csv(tmp_path):
    generator, totals = random.Random(5), Counter()
    with (tmp_path / "sales.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["order", "region", "customer", "cents"])
        for order in range(200_000):
            region, cents = generator.choice(["north", "süd", "east"]), generator.randrange(100_000)
            writer.writerow(
                [order, region, f'Customer "{generator.getrandbits(64):x}", Ltd', cents]
            )
            totals[region] += cents
    assert (tmp_path / "sales.csv").stat().st_size > 10_000_000

    data = tmp_path / "new data directory"
    assert b"no server is running" in space("ls", "--data-dir", data).stderr
    try:
        result = space("run", "--data-dir", data, "--copy", "sales.csv:/home/user/", "--",
                       "python3", "-c", TOTALS, cwd=tmp_path)  # fmt: skip
        assert result.returncode == 0, result.stderr
        report = json.loads(result.stdout)
        assert report["totals"] == totals
        assert report["kernel"] != os.uname().release
        exports = space("env", "--data-dir", data).stdout.decode()
        listing = subprocess.run(
            ["sh", "-c", f'{exports} "$0" ls --json', SPACE], env=ENV, capture_output=True
        )
        assert json.loads(listing.stdout) == []
    finally:
        assert space("shutdown", "--data-dir", data).returncode == 0
    assert list((data / "state/vms").iterdir()) == []


def test_run_passes_stdin_both_outputs_and_the_exit_code(server, client):
    data = random.Random(6).randbytes(5 << 20)
    result = server.cli("run", "--", "sh", "-c", "cat; echo oops >&2; exit 3", input=data)
    assert (result.stdout == data, result.stderr, result.returncode) == (True, b"oops\n", 3)
    assert client.sandbox_ids() == []


def test_run_options(cli, server):
    server.variables["FROM_HERE"] = "inherited"
    script = "echo $A $FROM_HERE $(whoami) $PWD"
    assert (
        cli(
            "run",
            "-e",
            "A=x=y",
            "--env",
            "FROM_HERE",
            "-u",
            "root",
            "-w",
            "/tmp",
            "--",
            "sh",
            "-c",
            script,
        )
        == "x=y inherited root /tmp"
    )
    assert (
        cli("run", "--cpus", "2", "--memory", "1g", "sh", "-c", "nproc; free -g | grep -c Mem")
        == "2\n1"
    )
    assert cli("run", "printf", "%s|", "[a,b]", "--", "--help", "") == "[a,b]|--|--help||"
    assert "timed out" in cli("run", "--timeout", "1", "--", "sleep", "300", code=124)
    assert "command not found" in cli("run", "--", "nonesuch", code=127)
    assert "out of memory" in cli(
        "run", "--", "python3", "-c", "x = [b'x' * 9999999 for _ in range(99)]", code=137
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "no command"),
        (["--cpu", "2", "--", "true"], "unknown option '--cpu'"),
        (["--memory", "lots", "--", "true"], "'lots' is not a size"),
        (["--memory", "1m", "--", "true"], "resources.memory_mib"),
        (["--timeout", "soon", "--", "true"], "'soon' is not a duration"),
        (["--copy", "/missing:/tmp", "--", "true"], "'/missing': No such file"),
        (["--copy", "/etc/passwd:/usr/", "--", "true"], "Permission denied"),
        (["--workdir", "/missing", "--", "true"], "working directory"),
        (["--template", "ubuntu", "--", "true"], "no template 'ubuntu'"),
    ],
)
def test_a_mistake_in_run_is_named_and_leaves_no_sandbox(cli, client, arguments, cause):
    assert cause in cli("run", *arguments, code=125)
    assert client.sandbox_ids() == []


def test_ctrl_c_reaches_the_command(server, client):
    # Not one long wait: Python misses a signal that comes just before it blocks.
    code = """import time
try: print("ready", flush=True); [time.sleep(0.1) for _ in range(3000)]
except KeyboardInterrupt: exit(42)"""
    with launch(server, "run", "--", "python3", "-c", code) as run:
        assert run.stdout.readline() == b"ready\n"
        run.send_signal(signal.SIGINT)
    assert (run.returncode, client.sandbox_ids()) == (42, [])


def test_run_ends_when_its_reader_does(server, client):
    with launch(server, "run", "--", "yes") as run:
        assert run.stdout.readline() == b"y\n"
    assert (run.returncode, client.sandbox_ids()) == (141, [])


def test_a_killed_run_leaves_no_sandbox_for_long(server, client):
    with launch(server, "run", "--", "sh", "-c", "echo ready; sleep 900") as run:
        run.stdout.readline()
        run.kill()
    [sandbox] = client.get("/v1/sandboxes").ok()["data"]
    assert (sandbox["idle_action"], sandbox["idle_timeout"]) == ("delete", "30s")
    client.post(f"/v1/sandboxes/{sandbox['id']}:set_timeout", {"timeout": "1s"}).ok()
    eventually(lambda: client.sandbox_ids() == [])


def test_shell_is_a_working_terminal(server, client):
    master, slave = pty.openpty()
    screen = bytearray()

    def resize(rows, columns):
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def answer(prompt, keys):
        while prompt not in screen:
            screen.extend(os.read(master, 4096))
        del screen[: screen.index(prompt) + len(prompt)]
        os.write(master, keys)

    resize(30, 100)
    modes = termios.tcgetattr(slave)
    shell = launch(server, "shell", stdin=slave, stdout=slave, stderr=slave, start_new_session=True,
                   preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))  # fmt: skip
    answer(b"user@sbx-", b"stty size\n")
    answer(b"30 100", b"")
    resize(40, 120)
    os.write(master, b"until stty size | grep 120; do :; done; whoa\t\n")
    # Not digits alone, which the host name in the prompt may have.
    answer(b"40 120\r\nuser\r\n", b"sh -c 'echo x$((6 * 7))x; while :; do :; done'\n")
    answer(b"x42x", b"\x03")
    answer(b"$ ", b"exit 9\n")
    assert shell.wait() == 9
    assert termios.tcgetattr(slave) == modes
    assert client.sandbox_ids() == []


def test_a_sandboxs_life(cli):
    first = cli("create", "--name", "box", "--label", "team=a", "--env", "A=1")
    second = json.loads(cli("create", "--json", "--name", "evil\x1b[2J\nname"))["id"]
    assert cli("ls", "-q").split() == [second, first]
    assert cli("ls", "-q", "--label", "team=a") == first
    table = cli("ls").splitlines()
    assert (len(table), "\x1b" in table[1], table[2].split()[:3]) == (
        3,
        False,
        [first, "box", "running"],
    )
    assert json.loads(cli("inspect", first[-8:]))["metadata"] == {"team": "a"}

    assert cli("exec", "box", "--", "sh", "-c", "echo $A") == "1"
    assert cli("exec", "-i", "box", "-u", "root", "wc", "-c", input=b"four") == "4"
    process = cli("exec", "-d", "box", "sh", "-c", "sleep 1; echo later")
    assert cli("logs", "-f", "box", process) == "later"
    assert cli("logs", "box").split() == ["1", "4", "later"]
    assert json.loads(cli("logs", "--json", "box").splitlines()[0])["type"] == "attached"
    third = cli("run", "-d", "--label", "team=a", "--", "echo", "detached")
    assert cli("logs", "-f", third) == "detached"

    assert "no sandbox 'nonesuch'" in cli("rm", "nonesuch", second, code=1)
    assert json.loads(cli("rm", "--json", "--label", "team=a")) == [third, first]
    assert json.loads(cli("ls", "--json")) == []


def test_run_can_be_ended_when_its_output_is_blocked(server, client):
    with launch(server, "run", "--", "sh", "-c", "trap '' TERM; yes") as run:
        run.stdout.readline()
        run.terminate()
        assert run.wait() == 143


def test_doctor(server, tmp_path):
    report = json.loads(space("doctor", "--json", "--data-dir", tmp_path).stdout)
    assert report["ok"]
    assert report["accelerator"] == server.client.get("/v1/host").ok()["accelerator"]
    assert f"Linux {os.uname().release}" in report["checks"][1]["detail"]
    assert "because" in report["checks"][-1]["detail"]
    assert "can hand a guest's traffic" in report["checks"][-2]["detail"]
    (tmp_path / "config.toml").write_text('[vm]\nruntime = "qemu"\nqemu = "/missing/qemu"\n')
    broken = space("doctor", "--data-dir", tmp_path)
    assert (broken.returncode, b"fix: apt-get install qemu-system-x86" in broken.stdout) == (
        1,
        True,
    )


@pytest.mark.parametrize(
    "command",
    [
        "run",
        "exec",
        "shell",
        "logs",
        "create",
        "ls",
        "inspect",
        "cp",
        "rm",
        "pause",
        "suspend",
        "wake",
        "restart",
        "fork",
        "checkpoint",
        "checkpoints",
        "rollback",
        "key",
        "template",
        "volume",
        "serve",
        "shutdown",
        "env",
        "doctor",
        "setup",
        "bench",
    ],
)
def test_help(command):
    assert f"  {command}".encode() in space("--help").stdout
    result = space(command, "--help")
    assert (result.returncode, f"Usage: space {command}".encode() in result.stdout) == (0, True)
