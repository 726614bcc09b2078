"""The web console in Chromium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

PATIENCE_MS = 120_000
# The rest of what keeps Chromium to itself is among Playwright's defaults.
FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
PROGRAM = shutil.which("chromium")
needs_chromium = pytest.mark.skipif(not PROGRAM, reason="chromium is not on PATH")


@contextmanager
def chromium() -> Iterator[Browser]:
    assert PROGRAM, "chromium is not on PATH"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=PROGRAM, args=FLAGS)
        yield browser
        browser.close()


class Console:
    """One tab. `faults` has its uncaught errors, and whatever it asked of another origin."""

    def __init__(self, browser: Browser, url: str, **options: Any) -> None:
        self.url = url
        self.faults: list[str] = []
        self.page: Page = browser.new_context(**options).new_page()
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("console", lambda message: self.note_violation(message.text))
        self.page.on("request", lambda request: self.note_request(request.url))

    def note_violation(self, text: str) -> None:
        if "Content Security Policy" in text or "Trusted" in text:
            self.faults.append(text)

    def note_request(self, url: str) -> None:
        if not url.removeprefix("blob:").startswith(f"{self.url}/"):
            self.faults.append(url)

    def sign_in(self, key: str) -> None:
        self.page.goto(self.url)
        self.submit("Sign in", **{"API key": key})
        expect(self.button("Sign out")).to_be_visible()

    def go(self, place: str) -> None:
        self.page.goto(f"{self.url}/#/{place}")

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name: str) -> Locator:
        return self.page.get_by_role("link", name=name, exact=True)

    def row(self, text: str) -> Locator:
        return self.page.get_by_role("row").filter(has_text=text)

    def submit(self, verb: str, **fields: str) -> None:
        """Fills in the form that is open, and waits until it has been accepted."""
        form = self.page.locator("form").first.element_handle()
        for label, text in fields.items():
            self.page.locator("form").get_by_label(label, exact=True).fill(text)
        self.page.locator("form").get_by_role("button", name=verb, exact=True).click()
        form.wait_for_element_state("hidden")

    @property
    def screen(self) -> Locator:
        return self.page.locator(".xterm-rows")

    def type(self, line: str) -> None:
        expect(self.page.get_by_text("Connected", exact=True)).to_be_visible()
        self.page.keyboard.type(f"{line}\n")

    def close(self) -> None:
        self.page.context.close()
