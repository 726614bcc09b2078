"""The web console's network policy, blocked hosts and open ports."""

import re
from collections.abc import Iterator
from typing import Any

import pytest
from harness.browser import Console, needs_chromium
from harness.client import Sandbox
from harness.e2b_clients import e2b_key
from harness.guest import policy, rule
from harness.internet import FORBIDDEN, PORT
from harness.network import dummy_value, header_rule
from harness.tenancy import new_key
from playwright.sync_api import Locator, expect

pytest_plugins = "harness.browser"
pytestmark = needs_chromium


@pytest.fixture(scope="module")
def own_guest(net: Any) -> Iterator[Any]:
    """The page shows a sandbox's whole log, so these tests do not share theirs with other files."""
    made = net.guest()
    yield made
    made.detach()
    made.box.delete()


@pytest.fixture
def guest(own_guest: Any, internet: Any) -> Any:
    return own_guest.reset()


def blocked_host(console: Console, name: str) -> Locator:
    return console.page.locator(".blocked li").filter(
        has=console.page.get_by_text(name, exact=True)
    )


def egress(guest: Any) -> Any:
    return guest.box.get("/network-policy").ok()["egress"]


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


def test_the_policy_follows_the_server(console: Console, guest: Any, net: Any) -> None:
    console.go(f"sandboxes/{guest.box.id}/network")
    expect(console.page.get_by_text("Everything else is blocked")).to_be_visible()
    net.cli("net", "policy", guest.box.id, "--net", "public", "--deny", "ads.test")
    expect(console.page.get_by_text("Everything else is allowed")).to_be_visible()
    expect(console.button("Remove deny ads.test")).to_be_visible()


def test_open_ports_follow_the_server(console: Console, guest: Any) -> None:
    console.go(f"sandboxes/{guest.box.id}")
    expect(console.page.get_by_text("No open ports")).to_be_visible()
    guest.box.post("/ports/8000/open", {"visibility": "public"}).ok()
    expect(console.row("Port 8000")).to_contain_text("public")
    guest.box.post("/ports/8000/close").ok()
    expect(console.page.get_by_text("No open ports")).to_be_visible()


def test_e2bs_public_ports_are_not_called_closed(console: Console, net: Any) -> None:
    before = set(net.client.sandbox_ids())
    headers = {"X-API-Key": e2b_key(net.client.key)}
    made = console.page.request.post(
        f"{console.url}/sandboxes", data={"templateID": "base", "timeout": 600}, headers=headers
    )
    assert made.ok, made.text()
    [box] = set(net.client.sandbox_ids()) - before
    console.go(f"sandboxes/{box}")
    expect(console.page.get_by_text("Every port is public")).to_be_visible()
    expect(console.page.get_by_text("No open ports")).to_be_hidden()
    Sandbox(net.client, box).delete()


def test_an_open_page_does_not_fill_the_audit_log(tab: Console, guest: Any, net: Any) -> None:
    guest.box.post("/ports/8000/open").ok()
    tab.sign_in(new_key(net.client, "watching", role="admin").key)
    box = f"sandboxes/{guest.box.id}"
    for place, asked in {
        box: "ports",
        f"{box}/network": "network-policy",
        "keys": "api-keys*",
    }.items():
        tab.go(place)
        tab.refreshes(f"**/{asked}", 3)
    routes = [
        each["route"] for each in net.client.get("/v1/audit-log", key="watching").ok()["data"]
    ]
    assert sorted(each.rpartition("/")[2] for each in routes if each.startswith("GET")) == [
        "api-keys",
        "network-policy",
        "ports",
    ]
    assert len(routes) <= 5  # The policy is checked before the log has come, and after.
    guest.box.post("/ports/8000/close").ok()


def test_a_blocked_hosts_badge_is_the_policys_decision(console: Console, guest: Any) -> None:
    guest.allow("h1.test")
    assert guest.get("api.allowed.test", "/a").status == 403
    console.go(f"sandboxes/{guest.box.id}/network")
    host = blocked_host(console, "api.allowed.test")
    expect(host.get_by_role("button")).to_have_text("Allow")
    for document, status, shown in [
        (policy("api.allowed.test", deny=["*.allowed.test"]), 403, r"by deny \*.allowed.test"),
        (policy("*.allowed.test"), 200, r"by allow \*.allowed.test"),
        (policy("api.allowed.test", deny=[rule("api.allowed.test", path_prefix="/a")]), 403, "/a"),
        (policy(profiles=["sites"]), 200, "by profiles.sites"),
        (policy(rule("api.allowed.test", methods=["POST"])), 403, "Allow$"),
        (policy(default="allow", tls_interception="on"), 200, "allowed$"),
    ]:
        guest.set_policy(document).ok()
        expect(host).to_have_text(re.compile(shown))
        expect(host.locator(".good")).to_have_count(int(status == 200))
        assert guest.get("api.allowed.test", "/a").status == status


def test_a_host_at_a_refused_address_does_not_stay_allowed(console: Console, guest: Any) -> None:
    guest.allow("h1.test", deny=[FORBIDDEN])
    assert guest.get("forbidden.test").status == 403
    console.go(f"sandboxes/{guest.box.id}/network")
    console.button("Allow forbidden.test").click()
    expect(console.button("Remove allow forbidden.test")).to_be_visible()
    assert guest.get("forbidden.test").status == 403
    expect(blocked_host(console, "forbidden.test")).to_contain_text(f"by deny {FORBIDDEN}")


def test_a_rule_that_a_deny_rule_overrides_says_so(console: Console, guest: Any) -> None:
    guest.allow("h1.test", deny=["*.allowed.test"])
    console.go(f"sandboxes/{guest.box.id}/network")
    console.button("Allow a host").click()
    console.submit("Allow", Host="api.allowed.test")
    rules = console.page.locator(".rules li").filter(has=console.page.locator("b"))
    expect(rules).to_have_text(
        [
            "deny*.allowed.test",
            "allowh1.test",
            "allowapi.allowed.testblocked by deny *.allowed.test",
        ]
    )


def test_two_clicks_remove_one_rule_and_it_can_be_undone(console: Console, guest: Any) -> None:
    narrow = rule("a.test", ports=[PORT], methods=["GET"], path_prefix="/a")
    guest.allow("allowed.test", deny=[narrow, "b.test", "c.test"])
    console.go(f"sandboxes/{guest.box.id}/network")
    name = f"Remove deny GET a.test:{PORT}/a"
    console.click_twice(console.button(name))
    console.button("Remove deny b.test").press("Enter")
    expect(console.button("Undo: Remove deny b.test")).to_be_visible()
    console.page.keyboard.press("Enter")
    console.refreshes("**/network-policy")
    assert egress(guest) == policy("allowed.test", deny=["c.test"])["egress"]
    console.button(f"Undo: {name}").click()
    expect(console.button(name)).to_be_visible()
    assert egress(guest) == policy("allowed.test", deny=["c.test", narrow])["egress"]


def test_two_clicks_close_one_port_and_it_can_be_undone(console: Console, guest: Any) -> None:
    def ports() -> dict[int, str]:
        return {
            each["port"]: each["visibility"] for each in guest.box.get("/ports").ok()["exposures"]
        }

    for port in (8001, 8002):
        guest.box.post(f"/ports/{port}/open", {"visibility": "public"}).ok()
    console.go(f"sandboxes/{guest.box.id}")
    console.click_twice(console.button("Close port 8001"))
    console.refreshes("**/ports")
    assert ports() == {8002: "public"}
    console.button("Undo: Close port 8001").click()
    expect(console.button("Close port 8001")).to_be_visible()
    assert ports() == {8001: "public", 8002: "public"}
    for port in ports():
        guest.box.post(f"/ports/{port}/close").ok()


def test_removals_at_the_same_time_all_take_effect(console: Console, guest: Any) -> None:
    guest.allow("a.test", "b.test", "c.test")
    console.go(f"sandboxes/{guest.box.id}/network")
    expect(console.button("Remove allow a.test")).to_be_visible()
    with console.holding("**/network-policy"):
        console.button("Remove allow a.test").click()
        console.button("Remove allow b.test").click()
    expect(console.page.get_by_role("button", name="Undo")).to_have_count(2)
    assert egress(guest) == policy("c.test")["egress"]


def test_a_host_is_removed_though_a_rule_names_a_deleted_secret(
    console: Console, guest: Any, net: Any
) -> None:
    net.put_secret("GONE", value=dummy_value(), hosts=["allowed.test"]).ok()
    guest.allow("allowed.test", "other.test", network_credential_rules=[header_rule(secret="GONE")])
    net.delete_secret("GONE").ok()
    console.go(f"sandboxes/{guest.box.id}/network")
    console.button("Remove allow other.test").click()
    expect(console.button("Undo: Remove allow other.test")).to_be_visible()
    assert guest.get("other.test").verdict == (403, "default")


def test_a_question_is_answered_from_any_tab(console: Console, guest: Any) -> None:
    guest.allow(default="ask")
    console.go(f"sandboxes/{guest.box.id}/overview")
    for host, choice, status in (("other.test", "Allow once", 200), ("h1.test", "Refuse", 403)):
        waiting = guest.tls(host).send_request("/<b>bold")
        console.button(f"Review {host}:443").click()
        expect(console.page.get_by_role("dialog")).to_contain_text("https GET /<b>bold")
        console.page.get_by_role("dialog").get_by_role("combobox").select_option(choice)
        console.submit("Answer")
        assert waiting.response().status == status
        expect(console.button(f"Review {host}:443")).to_have_count(0)
    assert egress(guest)["allow"] == []
    console.link("Network").click()
    expect(console.page.get_by_text("Everything else waits for an answer.")).to_be_visible()
