"""The interfaces that interfaces.py times, other than the native API."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright
from product import SPACE, Product

PROJECT = Path(__file__).resolve().parents[1]
PATIENCE_SECONDS = 600
# Each line of its input is an expression, which it awaits and then acknowledges.
NODE_PROGRAM = """
import { createInterface } from "node:readline";
import { Sandbox } from "e2b";
const sandbox = await Sandbox.connect(process.argv[1], { timeoutMs: 3_600_000 });
const patient = { timeoutMs: 0, requestTimeoutMs: 0 };
for await (const line of createInterface({ input: process.stdin })) {
  await eval(line);
  console.log("done");
}
"""


def cli(product: Product, *arguments: str, given: bytes = b"") -> bytes:
    """From the program's start to its exit. Its input and output are pipes."""
    command = [str(SPACE), *arguments]
    return subprocess.check_output(command, env=product.variables, input=given)


def mcp(product: Product, tool: str, **arguments: object) -> dict[str, Any]:
    params = {"name": tool, "arguments": arguments}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = f'{product.headers}Space-Sandbox: {{"template": "base"}}\r\n'
    reply = b"".join(product.http.request("POST /mcp", headers, json.dumps(request).encode()))
    result: dict[str, Any] = json.loads(reply)["result"]
    if result.get("isError"):
        raise RuntimeError(f"{tool}: {result}")
    return result


def e2b_id(sandbox: str) -> str:
    return sandbox.removeprefix("sbx_").replace("-", "")


def point_e2b_at(product: Product) -> None:
    """Both of E2B's SDKs read the environment, and without it would call E2B's own hosts."""
    if not product.e2b_variables["E2B_DOMAIN"].startswith("localhost"):
        raise RuntimeError("the server is not on loopback")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(product.e2b_variables)


class JavaScript:
    """E2B's JavaScript SDK, connected to a sandbox, in a process that stays between calls."""

    def __init__(self, sandbox: str) -> None:
        node = PROJECT / "build/node/bin/node"
        self.process = subprocess.Popen(
            [node, "--input-type=module", "-e", NODE_PROGRAM, e2b_id(sandbox)],
            cwd=PROJECT / "tests/e2b",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.evaluate("0")

    def evaluate(self, expression: str) -> None:
        assert self.process.stdin and self.process.stdout
        print(expression, file=self.process.stdin, flush=True)
        if not self.process.stdout.readline():
            raise RuntimeError(f"{expression} failed")

    def run(self, command: str) -> None:
        self.evaluate(f"sandbox.commands.run({json.dumps(command)}, patient)")

    def close(self) -> None:
        self.process.communicate()


class Console:
    def __init__(self, page: Page, url: str) -> None:
        self.page, self.url = page, url

    def leave(self) -> None:
        """Goes to a view that asks for little."""
        self.show("secrets", "h1:text('Secrets')")

    def show(self, place: str, selector: str) -> None:
        """Returns once `selector` is on the screen."""
        self.page.evaluate("place => location.hash = `#/${place}`", place)
        self.page.wait_for_selector(selector)


@contextmanager
def console(product: Product) -> Iterator[Console]:
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.goto(url := f"http://{product.address}")
        page.get_by_label("API key", exact=True).fill(product.key)
        page.get_by_role("button", name="Sign in", exact=True).click()
        page.get_by_role("button", name="Sign out", exact=True).wait_for()
        (tab := Console(page, url)).leave()
        yield tab
        browser.close()
