"""The web console in Chromium. A test file gets these fixtures through `pytest_plugins`."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import pytest
from playwright.sync_api import Browser, Locator, Page, Route, expect, sync_playwright

from .tools import IS_DEBIAN, require

PATIENCE_MS = 120_000
# Playwright's default flags already turn off Chromium's background networking.
FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
MARKUP = "<img src=x onerror=alert(1)><b>bold"
PROGRAM = shutil.which("chromium")
needs_chromium = pytest.mark.skipif(
    not PROGRAM and not IS_DEBIAN, reason="only Debian packages chromium: put one on PATH"
)


@contextmanager
def chromium() -> Iterator[Browser]:
    require(PROGRAM, "Chromium")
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

    def notice(self, text: str) -> Locator:
        return self.page.locator(".notice").filter(has_text=text)

    def click_twice(self, control: Locator) -> None:
        """Clicks one spot twice. The second click lands on whatever replaced the control."""
        control.scroll_into_view_if_needed()
        area = control.bounding_box()
        assert area
        spot = area["x"] + area["width"] / 2, area["y"] + area["height"] / 2
        self.page.mouse.click(*spot)
        expect(control).to_have_count(0)
        self.page.mouse.click(*spot)

    def refreshes(self, pattern: str, count: int = 2) -> None:
        """Waits until the page has requested `pattern` again, `count` times."""
        for _ in range(count):
            with self.page.expect_response(pattern):
                pass

    @contextmanager
    def holding(self, pattern: str) -> Iterator[None]:
        """Holds back the page's requests for `pattern` until the block ends."""
        held: list[Route] = []
        self.page.route(pattern, lambda route: held.append(route))
        yield
        self.page.route(pattern, lambda route: route.continue_())
        for route in held:
            route.continue_()
        self.page.unroute_all(behavior="wait")

    @property
    def screen(self) -> Locator:
        return self.page.locator(".xterm-rows")

    def type(self, line: str) -> None:
        expect(self.page.get_by_text("Connected", exact=True)).to_be_visible()
        self.page.keyboard.type(f"{line}\n")

    def close(self) -> None:
        self.page.context.close()


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as started:
        yield started


@pytest.fixture
def tab(browser: Browser, net: Any) -> Iterator[Console]:
    with closing(Console(browser, net.client.url)) as made:
        yield made
        assert made.faults == []


@pytest.fixture
def console(tab: Console, net: Any) -> Console:
    tab.sign_in(net.client.key)
    return tab


@pytest.fixture(scope="module")
def net_box(net: Any) -> Iterator[Any]:
    """A sandbox on the console's server, for one file's tests."""
    made = net.client.create(name=MARKUP, metadata={"suite": "console"})
    yield made
    made.delete()


@contextmanager
def outage(server: Any) -> Iterator[None]:
    server.kill()
    try:
        yield
    finally:
        server.start()
