"""The web console, in Chromium. test_templates.py has its build log, as that needs a build."""

import base64
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from harness.browser import Console, chromium, needs_chromium
from harness.client import Sandbox
from harness.guest import policy
from harness.server import ENV, eventually, space
from harness.tenancy import new_key
from playwright.sync_api import Browser, Error, expect

pytestmark = needs_chromium

MARKUP = "<img src=x onerror=alert(1)><b>bold"
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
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
def box(net: Any) -> Iterator[Any]:
    made = net.client.create(name=MARKUP, metadata={"suite": "console"})
    yield made
    made.delete()


def test_a_link_signs_in_with_a_key_of_its_own_until_sign_out(tab: Console, net: Any) -> None:
    old = new_key(net.client, "console-old", expires_in="1ms")
    eventually(lambda: old.get("/v1/whoami").status == 401)
    link = net.cli("console").stdout.decode().strip()
    names = [each["name"] for page in net.client.pages("/v1/api-keys") for each in page]
    assert "console-old" not in names
    key = link.removeprefix(f"{net.client.url}/#key=")
    assert key != net.client.key
    assert net.client.request("GET", "/v1/whoami", token=key).ok()["key"]["expires_at"]

    tab.page.goto(link)
    expect(tab.page.get_by_role("heading")).to_have_text("Sign in to default")
    assert key not in tab.page.url
    tab.page.keyboard.press("Enter")
    expect(tab.button("Sign out")).to_be_visible()
    tab.page.reload()
    tab.button("Sign out").click()
    expect(tab.page.get_by_label("API key")).to_be_visible()
    net.client.request("GET", "/v1/whoami", token=key).error(401)


def test_opening_a_link_keeps_it_out_of_arguments(tab: Console, net: Any, tmp_path: Path) -> None:
    opener, seen = tmp_path / "xdg-open", tmp_path / "seen"
    opener.write_text(f'#!/bin/sh\necho "$@" > {seen}\n')
    opener.chmod(0o755)
    env = {**ENV, **net.variables, "XDG_RUNTIME_DIR": str(tmp_path)}
    space("console", "--open", env={**env, "PATH": f"{tmp_path}:{ENV['PATH']}"})
    page = Path(eventually(lambda: seen.exists() and seen.read_text().strip()))
    assert (page.parent, page.stat().st_mode & 0o777) == (tmp_path, 0o600)
    other = tab.page.context.new_page()
    other.goto(page.as_uri(), wait_until="commit")
    expect(other.get_by_role("heading")).to_have_text("Sign in to default")


def test_a_wrong_key_is_refused_and_a_revoked_one_signed_out(tab: Console, net: Any) -> None:
    tab.page.goto(tab.url)
    tab.page.get_by_label("API key").fill("spk_wrong")
    tab.button("Sign in").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("key")
    tab.sign_in(new_key(net.client, "leaving").key)
    net.client.request("DELETE", "/v1/api-keys/leaving").ok()
    expect(tab.page.get_by_label("API key")).to_be_visible()


def test_a_viewer_is_offered_only_what_it_may_do(tab: Console, net: Any, box: Any) -> None:
    key = new_key(net.client, "looking", role="viewer").key
    printed = space("console", env={**ENV, **net.variables, "SPACE_API_TOKEN": key})
    assert printed.stdout.decode() == f"{net.client.url}/\n"
    tab.sign_in(key)
    tab.link(MARKUP).click()
    expect(tab.page.locator(".tabs a")).to_have_text(["Overview", "Network", "Timeline"])
    expect(tab.page.locator("main button")).to_have_count(0)
    expect(tab.link("Keys")).to_have_count(0)


def test_the_keyboard_reaches_a_sandbox_and_its_charts(console: Console, box: Any) -> None:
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


def test_the_terminal_is_a_shell_that_outlasts_the_page(console: Console, box: Any) -> None:
    console.go(f"sandboxes/{box.id}/terminal")
    console.type(r"x=$((6 * 7)); printf '\e[31m%s\e[0m \342\202\254\n' $x")
    expect(console.screen.locator(".xterm-fg-1")).to_have_text("42")
    expect(console.screen).to_contain_text("42 €")

    rows = console.screen.locator("> div")
    before = rows.count()
    console.page.set_viewport_size({"width": 1280, "height": 900})
    expect(rows).not_to_have_count(before)
    console.type("echo rows $(stty size)")
    expect(console.screen).to_contain_text(f"rows {rows.count()} ")

    console.page.reload()
    console.type("echo still $x")
    expect(console.screen).to_contain_text("still 42")
    console.page.keyboard.press("Shift+Tab")
    expect(console.button("New shell")).to_be_focused()
    console.page.keyboard.press("Enter")
    expect(console.screen).not_to_contain_text("still 42")
    console.type("exit 1$x")
    expect(console.page.get_by_text("Exited with 1", exact=True)).to_be_visible()


def test_files_are_shown_as_text_and_moved_unchanged(console: Console, box: Any) -> None:
    page, everything = console.page, bytes(range(256)) * 2048
    script = "<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"
    for name, data in {f"{MARKUP}.svg": script.encode(), "dot.png": PIXEL, "empty": b""}.items():
        box.put(f"a #b?/{name}", data).ok()
    console.go(f"sandboxes/{box.id}/files")
    console.button("a #b?").click()
    console.button(f"{MARKUP}.svg").click()
    expect(page.locator(".viewer pre")).to_have_text(script)
    expect(page.locator("main :is(img, b, script)")).to_have_count(0)
    console.button("empty").click()
    expect(page.locator(".viewer pre")).to_have_text("")
    console.button("dot.png").click()
    expect(page.locator(".viewer img")).to_have_js_property("naturalWidth", 1)

    console.button("Upload").click()
    chosen = page.get_by_label("Files", exact=True)
    chosen.set_input_files({"name": "a&b.bin", "mimeType": "text/html", "buffer": everything})
    console.submit("Upload")
    assert box.fetch("a #b?/a&b.bin").body == everything
    console.button("a&b.bin").click()
    expect(page.get_by_text("The first 256 KiB")).to_be_visible()
    with page.expect_download() as download:
        console.button("Download").click()
    assert download.value.path().read_bytes() == everything
    console.button("Delete a&b.bin").click()
    console.submit("Delete")
    box.fetch("a #b?/a&b.bin").error(404)


def test_one_click_allows_a_blocked_host_and_no_other(console: Console, new_guest: Any) -> None:
    guest = new_guest()  # The page would show what other tests left in a shared one's log.
    guest.allow("allowed.test", deny=["forbidden.test"])
    console.go(f"sandboxes/{guest.box.id}/network")
    expect(console.button("Remove allow allowed.test")).to_be_visible()
    assert guest.get("forbidden.test", "/denied-by-rule").status == 403
    assert guest.get("other.test", "/<b>first").status == 403
    assert guest.get("neighbour.test").status == 403
    expect(console.button("Allow neighbour.test")).to_be_visible()
    expect(console.row("first")).to_contain_text("blocked")
    expect(console.page.locator("tbody b")).to_have_count(0)
    expect(console.row("/denied-by-rule")).to_contain_text("egress.deny[0]")

    guest.allow("allowed.test", "h1.test", deny=["forbidden.test"])  # Unknown to the page.
    console.button("Allow other.test").click()
    expect(console.button("Remove allow other.test")).to_be_visible()
    expect(console.page.locator(":focus")).to_have_text("allowed")  # Not the next host's button.
    assert guest.get("other.test", "/second").status == 200
    expect(console.row("/second")).to_contain_text("allowed")
    wanted = policy("allowed.test", "h1.test", "other.test", deny=["forbidden.test"])
    assert guest.box.get("/network-policy").ok()["egress"] == wanted["egress"]

    console.button("Remove allow other.test").click()
    expect(console.button("Allow other.test")).to_be_visible()
    assert guest.get("other.test").status == 403


def test_a_sandbox_is_made_rewound_forked_and_deleted(console: Console, net: Any) -> None:
    page = console.page
    console.link("Templates").click()
    console.button("New sandbox from base").click()
    console.submit("Create", Name="story")
    expect(page.get_by_role("heading", level=1)).to_have_text("story")
    box = Sandbox(net.client, page.url.rpartition("/")[2])
    box.put("word", b"early").ok()
    console.button("Checkpoint").click()
    console.submit("Save", Name="first")
    box.put("word", b"late").ok()

    console.link("Timeline").click()
    console.button("Rewind to first").click()
    console.submit("Rewind")
    assert box.fetch("word").body == b"early"
    console.button("Fork").click()
    console.submit("Fork")
    moments = ["Now", "Fork", "before-rewind-", "first", "Created from base"]
    expect(page.locator(".timeline li")).to_contain_text(moments)

    console.button("Pause").click()
    expect(console.button("Wake")).to_be_visible()  # Any sooner, listing files would wake it.
    console.link("Files").click()
    expect(page.get_by_text("This sandbox is paused")).to_be_visible()
    console.button("Wake").click()
    expect(console.button("word")).to_be_visible()

    console.link("Timeline").click()
    page.locator(".timeline .fork a").click()
    expect(page.locator(".timeline")).to_contain_text("Forked from")
    child = page.url.split("/")[-2]
    console.button("Delete sandbox").click()
    console.submit("Delete")
    assert child not in net.client.sandbox_ids()
    box.delete()
    console.go(f"sandboxes/{box.id}")
    expect(page.get_by_text("There is no such sandbox")).to_be_visible()


def test_a_secret_goes_in_and_does_not_come_back(console: Console, net: Any) -> None:
    page = console.page
    console.link("Secrets").click()
    console.button("New secret").click()
    for label, text in {"Name": "TYPED", "Value": "short", "Hosts": "allowed.test"}.items():
        page.get_by_label(label, exact=True).fill(text)
    console.button("Save").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("value")
    console.submit("Save", Value="a-dummy-value")
    expect(console.row("TYPED")).to_contain_text("allowed.test")
    assert net.client.get("/v1/secrets/TYPED").ok()["hosts"] == ["allowed.test"]
    expect(page.locator("input")).to_have_count(0)
    console.button("Delete TYPED").click()
    console.submit("Delete")
    net.client.get("/v1/secrets/TYPED").error(404)


def test_a_key_is_shown_once_and_revoked(console: Console, net: Any) -> None:
    console.link("Keys").click()
    console.button("New key").click()
    console.submit("Create", Name="shown")
    key = console.page.get_by_role("textbox", name="Key").input_value()
    assert net.client.request("GET", "/v1/whoami", token=key).ok()["key"]["role"] == "member"
    console.submit("Done")
    console.button("Revoke shown").click()
    console.submit("Revoke")
    expect(console.page.get_by_role("main")).to_be_focused()
    net.client.request("GET", "/v1/whoami", token=key).error(401)


def test_a_preview_reaches_neither_the_key_nor_the_api(console: Console, box: Any) -> None:
    box.put("site/index.html", b"<h1>From the guest</h1>").ok()
    box.start("cd site && exec python3 -m http.server 8000")
    eventually(lambda: box.run("echo > /dev/tcp/127.0.0.1/8000").exit["exit_code"] == 0)
    console.go(f"sandboxes/{box.id}")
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
        assert tab.faults == []
