"""The async client has its own transport, and streams its watches."""

import asyncio

import pytest
from e2b import AsyncSandbox, FilesystemEvent, FilesystemEventType, PtySize


async def use_commands(sandbox: AsyncSandbox) -> None:
    command = await sandbox.commands.run("read line; echo got $line", background=True, stdin=True)
    await sandbox.commands.send_stdin(command.pid, "this\n")
    assert (await command.wait()).stdout == "got this\n"


async def use_files(sandbox: AsyncSandbox) -> None:
    events: asyncio.Queue[FilesystemEvent] = asyncio.Queue()
    await sandbox.files.make_dir("watched")
    watch = await sandbox.files.watch_dir("watched", events.put_nowait)
    await sandbox.files.write("watched/file", "text", gzip=True, use_octet_stream=True)
    while (event := await events.get()).type != FilesystemEventType.WRITE:
        pass
    await watch.stop()
    assert (event.name, await sandbox.files.read("watched/file")) == ("file", "text")


async def use_a_terminal(sandbox: AsyncSandbox) -> None:
    screen = bytearray()
    terminal = await sandbox.pty.create(PtySize(rows=30, cols=90), screen.extend)
    await sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    await terminal.wait()
    assert b"30 90" in screen


@pytest.mark.smoke
def test_commands_files_and_a_terminal_at_once() -> None:
    async def scenario() -> None:
        async with await AsyncSandbox.create() as sandbox:
            await asyncio.gather(use_commands(sandbox), use_files(sandbox), use_a_terminal(sandbox))
            again = await AsyncSandbox.connect(sandbox.sandbox_id)
            assert await again.files.exists("watched/file")
            listed = await AsyncSandbox.list().next_items()
            assert sandbox.sandbox_id in [each.sandbox_id for each in listed]
        assert not await sandbox.is_running()

    asyncio.run(scenario())
