import pytest
from e2b import (
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    Sandbox,
    TimeoutException,
)
from support import eventually, newer_client, read_until


@pytest.mark.smoke
def test_output_and_exit_code(sandbox: Sandbox) -> None:
    streamed: list[str] = []
    with pytest.raises(CommandExitException) as raised:
        sandbox.commands.run("echo out; echo err >&2; exit 3", on_stdout=streamed.append)
    ended = raised.value
    assert (ended.stdout, ended.stderr, ended.exit_code) == ("out\n", "err\n", 3)
    assert (ended.error, "".join(streamed)) == ("exit status 3", "out\n")


def test_user_directory_and_environment(sandbox: Sandbox) -> None:
    report = "echo $USER $UID $PWD $SHARED $OVERRIDDEN $E2B_SANDBOX $E2B_SANDBOX_ID"
    usual = sandbox.commands.run(report).stdout.split()
    assert usual == ["user", "1000", "/home/user", "sandbox", "sandbox", "true", sandbox.sandbox_id]
    chosen = sandbox.commands.run(report, user="root", cwd="/tmp", envs={"OVERRIDDEN": "call"})
    assert chosen.stdout.split()[:5] == ["root", "0", "/tmp", "sandbox", "call"]


def test_a_command_that_cannot_start(sandbox: Sandbox) -> None:
    with pytest.raises(InvalidArgumentException, match="/nowhere"):
        sandbox.commands.run("true", cwd="/nowhere")
    with pytest.raises(AuthenticationException, match="stranger"):
        sandbox.commands.run("true", user="stranger")


def test_a_character_written_a_byte_at_a_time_arrives_whole(sandbox: Sandbox) -> None:
    command = r"printf '%8191s\xe2'; sleep 0.1; printf '\x82'; sleep 0.1; printf '\xac'"
    assert sandbox.commands.run(command).stdout == " " * 8191 + "€"


def test_a_background_child_does_not_hold_the_command(sandbox: Sandbox) -> None:
    child = sandbox.commands.run("sleep 300 & echo $!").stdout.strip()
    assert sandbox.files.exists(f"/proc/{child}")


def test_list_and_kill(sandbox: Sandbox) -> None:
    command = sandbox.commands.run("sleep 300", background=True, envs={"MARK": "1"})
    [listed] = [each for each in sandbox.commands.list() if each.pid == command.pid]
    assert (listed.cmd, listed.args[-1], listed.envs["MARK"]) == ("/bin/bash", "sleep 300", "1")
    assert sandbox.files.exists(f"/proc/{command.pid}")

    assert sandbox.commands.kill(command.pid)
    with pytest.raises(CommandExitException) as raised:
        command.wait()
    assert (raised.value.exit_code, raised.value.error) == (-1, "signal: killed")
    assert not sandbox.files.exists(f"/proc/{command.pid}")
    assert command.pid not in [each.pid for each in sandbox.commands.list()]
    assert not sandbox.commands.kill(999_999)
    with pytest.raises(NotFoundException):
        sandbox.commands.connect(999_999)


def test_a_timeout_ends_descendants(sandbox: Sandbox) -> None:
    command = sandbox.commands.run("setsid sleep 300 & echo $!; wait", background=True, timeout=3)
    events = iter(command)
    child = int(read_until(events, "\n"))
    with pytest.raises(TimeoutException):
        list(events)
    eventually(lambda: not sandbox.files.exists(f"/proc/{child}"))


@pytest.mark.smoke
def test_output_is_kept_while_nobody_listens(sandbox: Sandbox) -> None:
    script = "echo first; read a; echo $a; : > /tmp/unheard; read b; echo $b"
    command = sandbox.commands.run(script, background=True, stdin=True)
    events = iter(command)
    read_until(events, "first\n")
    command.disconnect()
    sandbox.commands.send_stdin(command.pid, "unheard\n")
    eventually(lambda: sandbox.files.exists("/tmp/unheard"))

    # After `connect`, e2b 2.21.1 names the sandbox by its token alone.
    elsewhere = Sandbox.connect(sandbox.sandbox_id)
    again = elsewhere.commands.connect(command.pid)
    elsewhere.commands.send_stdin(command.pid, "last\n")
    assert again.wait().stdout == "unheard\nlast\n"


@newer_client
def test_streamed_input_and_its_end(sandbox: Sandbox) -> None:
    command = sandbox.commands.run("cat", background=True, stdin=True)
    lines = [f"{number}\n" for number in range(20)]
    sandbox.commands.stream_input(command.pid, lines)
    command.close_stdin()
    assert command.wait().stdout == "".join(lines)


def test_a_terminal_is_resized_and_rejoined(sandbox: Sandbox) -> None:
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80), envs={"MARK": "set"})
    events = iter(terminal)
    sandbox.pty.send_stdin(terminal.pid, b"echo $MARK $TERM; stty size\n")
    assert "set xterm-256color" in read_until(events, "24 80")
    terminal.disconnect()

    sandbox.pty.resize(terminal.pid, PtySize(rows=50, cols=132))
    again = sandbox.pty.connect(terminal.pid)
    sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    screen = bytearray()
    assert again.wait(on_pty=screen.extend).exit_code == 0
    assert b"50 132" in screen


def test_git_helpers(sandbox: Sandbox, folder: str) -> None:
    sandbox.git.init(folder, initial_branch="main")
    sandbox.files.write(f"{folder}/notes", "committed")
    sandbox.git.add(folder)
    sandbox.git.commit(folder, "Add notes", author_name="A", author_email="a@example.test")
    sandbox.git.clone(folder, f"{folder}-clone")
    assert sandbox.files.read(f"{folder}-clone/notes") == "committed"
    sandbox.files.write(f"{folder}/notes", "changed")
    status = sandbox.git.status(folder)
    assert (status.current_branch, [each.name for each in status.file_status]) == (
        "main",
        ["notes"],
    )
