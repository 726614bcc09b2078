"""The web console's pages, in Chromium. test_console_*.py have its larger parts, and
test_templates.py has its build log, as that needs a build."""

import re
from contextlib import closing
from typing import Any

import pytest
from harness.browser import MARKUP, Console, needs_chromium
from harness.server import ENV, eventually, space
from harness.tenancy import new_key
from playwright.sync_api import Browser, Error, expect

pytest_plugins = "harness.browser"
pytestmark = needs_chromium

# What a page can try against the console's origin. Each gives "refused", or what it got.
ATTEMPTS = """async (origin) => {
  const attempt = async (act) => { try { return await act(); } catch { return "refused"; } };
  const frame = document.body.appendChild(document.createElement("iframe"));
  await new Promise((onload) => Object.assign(frame, { onload, src: origin }));
  const list = (how) => fetch(`${origin}/v1/sandboxes`, how).then((reply) => reply.status);
  return {
    opener: window.opener,
    stored: [document.cookie, document.referrer, sessionStorage.length, localStorage.length],
    read: await attempt(() => list({ credentials: "include" })),
    header: await attempt(() => list({ headers: { Authorization: "Bearer guess" } })),
    file: await attempt(() => fetch(`${origin}/console/main.js`, { mode: "no-cors" })),
    frame: await attempt(() => frame.contentWindow.sessionStorage.length),
    own: await Promise.all(
      ["/v1/sandboxes", "/console/main.js"].map(async (path) => (await fetch(path)).status)),
  };
}"""


def test_a_viewer_is_offered_only_what_it_may_do(tab: Console, net: Any, net_box: Any) -> None:
    key = new_key(net.client, "looking", role="viewer").key
    printed = space("console", env={**ENV, **net.variables, "SPACE_API_TOKEN": key})
    assert printed.stdout.decode() == f"{net.client.url}/\n"
    tab.sign_in(key)
    tab.link(MARKUP).click()
    expect(tab.page.locator(".tabs a")).to_have_text(["Overview", "Network", "Timeline"])
    expect(tab.page.locator("main button")).to_have_count(0)
    expect(tab.link("Keys")).to_have_count(0)


def test_the_keyboard_reaches_a_sandbox_and_its_charts(console: Console, net_box: Any) -> None:
    page = console.page
    expect(console.row(MARKUP)).to_contain_text(re.compile(r"running.*\d+%.*\d+ MiB"))
    page.keyboard.press("/")
    page.keyboard.type("suite=console")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.keyboard.press("Tab")
    with page.expect_response(re.compile("/stats$")):  # A refresh leaves the focus alone.
        expect(console.link(MARKUP)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    for chart in ("cpu", "memory"):
        line = page.locator(f".chart .{chart} .line")
        expect(line).to_have_attribute("d", re.compile(r"L\S+ \S+"))


def test_the_newest_sandboxes_show_while_more_pages_load(console: Console, net_box: Any) -> None:
    page = {"data": [net_box.get().ok()], "next_cursor": "more"}
    console.go("secrets")
    console.page.route("**/v1/sandboxes?limit=1000", lambda route: route.fulfill(json=page))
    console.page.route("**/v1/sandboxes?*cursor=more", lambda route: None)
    console.go("sandboxes")
    expect(console.page.get_by_text("Loading…")).to_be_visible()
    expect(console.page.locator("tbody tr")).to_have_count(1)
    console.page.unroute_all(behavior="ignoreErrors")


def test_a_preview_reaches_neither_the_key_nor_the_api(console: Console, net_box: Any) -> None:
    net_box.put("site/index.html", b"<h1>From the guest</h1>").ok()
    net_box.start("cd site && exec python3 -m http.server 8000")
    eventually(lambda: net_box.run("echo > /dev/tcp/127.0.0.1/8000").exit["exit_code"] == 0)
    console.go(f"sandboxes/{net_box.id}")
    console.button("Open a port").click()
    console.submit("Open", Port="8000")
    with console.page.context.expect_page() as opened:
        console.link("Port 8000 ↗").click()
    preview = opened.value
    expect(preview.get_by_role("heading")).to_have_text("From the guest")
    assert preview.evaluate(ATTEMPTS, console.url) == {
        **dict.fromkeys(["read", "header", "file", "frame"], "refused"),
        "opener": None,
        "stored": ["", "", 0, 0],
        "own": [404, 404],
    }
    assert not any(frame.locator("#app").count() for frame in preview.frames)
    assert [each["name"] for each in preview.context.cookies()] == ["space_preview"]
    preview.evaluate("origin => { location = origin }", console.url)
    expect(preview.get_by_label("API key")).to_be_visible()


def test_the_page_cannot_make_markup_or_call_another_origin(browser: Browser, net: Any) -> None:
    with closing(Console(browser, net.client.url)) as tab:
        tab.page.goto(tab.url)
        with pytest.raises(Error, match="TrustedHTML"):
            tab.page.evaluate("document.body.innerHTML = '<b>'")
        other = f"http://localhost:{net.client.address[1]}/health"
        with pytest.raises(Error, match="Failed to fetch"):
            tab.page.evaluate("url => fetch(url, { mode: 'no-cors' })", other)


def test_the_theme_follows_the_system_until_it_is_switched(console: Console) -> None:
    root, light, dark = console.page.locator("html"), "rgb(247, 247, 250)", "rgb(11, 12, 17)"
    expect(root).to_have_css("background-color", light)
    console.page.emulate_media(color_scheme="dark")
    expect(root).to_have_css("background-color", dark)
    console.button("Switch theme").click()
    console.page.reload()
    expect(root).to_have_css("background-color", light)


@pytest.mark.slow
def test_a_replica_serves_the_console(browser: Browser, cluster: Any) -> None:
    box, replica = cluster.client.create(), cluster.replicas[0].client
    with closing(Console(browser, replica.url)) as tab:
        tab.sign_in(replica.key)
        tab.go(f"sandboxes/{box.id}/terminal")
        tab.type("echo $((6 * 7)) here")
        expect(tab.screen).to_contain_text("42 here")
        tab.link("Overview").click()
        tab.refreshes("**/ports", 3)
        box.post("/ports/8000/open").ok()
        expect(tab.link("Port 8000 ↗")).to_be_visible()
        assert tab.faults == []
