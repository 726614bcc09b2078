"""The official MCP SDK's client, over either transport, for tests that are not async."""

from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

import httpx2
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult

from .server import ENV, SPACE, eventually, space

PATIENCE = 600


def text_of(result: CallToolResult) -> str:
    return "".join(each.text for each in result.content if each.type == "text")


@dataclass
class Agent:
    portal: BlockingPortal
    client: Client

    def begin(self, tool: str, **arguments: Any) -> Future[CallToolResult]:
        """Cancelling the result cancels the call."""
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def call(self, tool: str, **arguments: Any) -> CallToolResult:
        result = self.begin(tool, **arguments).result()
        assert not result.is_error, text_of(result)
        return result

    def text(self, tool: str, **arguments: Any) -> str:
        return text_of(self.call(tool, **arguments))

    def data(self, tool: str, **arguments: Any) -> Any:
        return self.call(tool, **arguments).structured_content

    def error(self, tool: str, **arguments: Any) -> str:
        result = self.begin(tool, **arguments).result()
        assert result.is_error, text_of(result)
        return text_of(result)

    def create(self) -> str:
        made = self.data("create_sandbox")
        if made["state"] == "creating":
            ask = {"sandbox": made["sandbox"], "path": "/etc/os-release"}
            eventually(lambda: not self.begin("read_file", **ask).result().is_error, PATIENCE)
        return str(made["sandbox"])

    def run(self, sandbox: str, command: str, **more: Any) -> str:
        return self.text(
            "run_command", sandbox=sandbox, command=command, wait_seconds=PATIENCE, **more
        )


def header_of(*options: str) -> dict[str, str]:
    printed = space("mcp", *options, "--print-header")
    assert printed.returncode == 0, printed.stderr
    name, _, value = printed.stdout.decode().strip().partition(": ")
    return {name: value}


@asynccontextmanager
async def over_http(url: str, headers: Mapping[str, str], mode: str) -> AsyncIterator[Client]:
    async with (
        httpx2.AsyncClient(headers=headers, timeout=2 * PATIENCE, trust_env=False) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


@contextmanager
def connect(
    url: str, key: str, *options: str, transport: str = "http", mode: str = "auto"
) -> Iterator[Agent]:
    """`options` are those of `space mcp`. The mode "legacy" opens with `initialize`."""
    if transport == "http":
        opening = over_http(url, {"Authorization": f"Bearer {key}", **header_of(*options)}, mode)
    else:
        env = {**ENV, "SPACE_API_URL": url, "SPACE_API_TOKEN": key}
        program = StdioServerParameters(command=SPACE, args=["mcp", *options], env=env)
        opening = Client(program, mode=mode)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(opening) as client:
        yield Agent(portal, client)
