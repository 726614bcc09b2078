"""Takes the README's picture of the console. scripts/screenshot runs it."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from harness.browser import Console, chromium
from harness.guest import policy
from harness.internet import SHARED, Internet
from harness.server import Server
from playwright.sync_api import expect

ALLOWED = ["api.example.com", "packages.example.com", "git.example.com"]
WORK = """
curl -s https://git.example.com/acme/shop/info/refs
curl -s https://packages.example.com/simple/flask/
curl -s https://cdn.example.net/fonts/inter.woff2
curl -s https://api.example.com/v1/messages -d '{}' -H "Authorization: Bearer $API_TOKEN"
curl -s https://telemetry.example.org/collect -d '{}'
"""


@contextmanager
def scene() -> Iterator[tuple[Any, Any]]:
    """A server, and a sandbox that has called the tests' own sites."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        internet = Internet(folder)
        stack.callback(internet.close)
        internet.zone |= {host: [SHARED] for host in ALLOWED}
        config = f'{internet.config()}\n[vm]\nruntime = "qemu"\n[pool]\nsize = 0\n'
        server = Server(folder / "server", config).start()
        stack.callback(server.remove)
        secret = {"value": "a-dummy-value", "hosts": ALLOWED[:1]}
        server.client.request("PUT", "/v1/secrets/API_TOKEN", secret).ok()
        box = server.client.create(
            name="fix-checkout", network_policy=policy(*ALLOWED), secrets=[{"name": "API_TOKEN"}]
        )
        box.out(WORK)
        yield server, box


def main(output: str) -> None:
    with scene() as (server, box), chromium() as browser:
        size = {"width": 1280, "height": 640}
        console = Console(browser, server.client.url, viewport=size, color_scheme="dark")
        console.sign_in(server.client.key)
        console.go(f"sandboxes/{box.id}/network")
        expect(console.row("/collect")).to_be_visible()
        expect(console.button(f"Remove allow {ALLOWED[0]}")).to_be_visible()
        console.page.mouse.move(0, 0)
        console.page.screenshot(path=output)


if __name__ == "__main__":
    main(sys.argv[1])
