"""The log of decisions, the policy suggested from it, and the counters."""

from datetime import UTC, datetime, timedelta

from harness.guest import ALLOWED, message, policy, rule
from harness.guest_http import dial, each_protocol
from harness.internet import FORBIDDEN, OTHER, PORT, SHARED
from harness.network import SECRET, bearer
from harness.server import eventually


def total(entries, name):
    return sum(each[name] for each in entries)


def paths(entries):
    return [each["path"] for each in entries if each.get("path")]


@each_protocol
def test_the_entry_for_an_allowed_request(holder, protocol):
    holder.allow("other.test", "allowed.test")
    start = datetime.now(UTC) - timedelta(seconds=1)
    connection = dial(holder, protocol, "allowed.test")
    reply = connection.ask("/a/b?key=private", "POST", bearer(holder.placeholder), b"12345")
    [entry] = holder.log(method="POST")
    assert start <= datetime.fromisoformat(entry.pop("time")) <= datetime.now(UTC)
    assert entry.pop("id") > 0
    secure = protocol != "http"
    assert (entry.pop("note") is None) == secure
    assert entry == {
        "protocol": "https" if secure else "http", "host": "allowed.test",
        "port": 443 if secure else 80, "address": SHARED, "method": "POST", "path": "/a/b",
        "status": 200, "action": "allow", "rule": "egress.allow[1]", "secrets": [SECRET] * secure,
        "bytes_sent": 5, "bytes_received": len(reply.body), "error": None, "count": 1,
    }  # fmt: skip


def test_the_entry_and_the_reply_for_a_denied_request(guest):
    guest.allow("allowed.test", deny=["other.test", "forbidden.test"])
    reply = guest.get("forbidden.test", "/a?key=private", method="DELETE")
    assert b"forbidden.test" in reply.body and b"egress.deny[1]" in reply.body
    [entry] = guest.log(method="DELETE", action="deny", rule="egress.deny[1]")
    assert (entry["host"], entry["address"], entry["path"]) == ("forbidden.test", None, "/a")
    assert (entry["status"], entry["error"]) == (403, None)
    assert "private" not in str(guest.log())


def test_the_entries_for_other_protocols(guest, internet):
    exemptions = [{"domain": "allowed.test"}]
    allowed = ["allowed.test", rule("other.test", ports=[PORT]), SHARED]
    guest.allow(*allowed, tls_interception_exemptions=exemptions)
    assert guest.echo("other.test", PORT, b"\0four\n") == b"\0four\n"
    assert guest.echo(FORBIDDEN, PORT) == b""
    guest.tls("allowed.test", roots=internet.authority.root.read_text()).ask("/unseen")
    guest.udp(SHARED, PORT).send(b"abc").call("recv", 9)
    guest.call("close_all")

    def stream():
        return guest.log(protocol="tcp", host="other.test", port=PORT, address=OTHER, method=None)

    eventually(lambda: total(stream(), "bytes_sent") == total(stream(), "bytes_received") == 6)
    assert total(stream(), "count") == 1
    assert guest.log(protocol="tcp", host=FORBIDDEN, action="deny", rule="default")
    eventually(lambda: guest.log(protocol="tls", host="allowed.test", action="allow", path=None))
    eventually(lambda: guest.log(protocol="udp", host=SHARED, rule="egress.allow[2]"))


def test_like_decisions_are_all_counted(guest):
    guest.allow("allowed.test")
    connection = guest.tls("allowed.test")
    sizes = [len(connection.ask("/again").body) for _ in range(25)]
    entries = guest.log(path="/again")
    assert (total(entries, "count"), total(entries, "bytes_received")) == (25, sum(sizes))


def test_a_flood_of_decisions_is_counted_in_full(guest):
    guest.allow("allowed.test")
    requests = [message("forbidden.test", f"/{number}", "HEAD") for number in range(2500)]
    connection = guest.connect("forbidden.test").send(b"".join(requests))
    assert {connection.response("HEAD").status for _ in requests} == {403}
    assert total(guest.log(protocol="http", action="deny"), "count") == len(requests)


def test_what_a_guest_sends_cannot_break_the_log(guest):
    guest.allow("allowed.test")
    for target in (b'/"\\\xff\xfe', b"/\x1b[2J", b"/" + b"a" * 20_000):
        request = b"GET %s HTTP/1.1\r\nHost: forbidden.test\r\n\r\n" % target
        assert guest.tls("forbidden.test").send(request).response().status in (400, 403)
    entries = guest.log(protocol="https", action="deny")
    assert total(entries, "count") == 3
    assert all(path.isprintable() and len(path) < 5000 for path in paths(entries))


def test_paging_following_and_life_after_deletion(new_guest, net):
    guest = new_guest(network_policy=policy("allowed.test"))
    log, asked = f"{guest.box.path}/network-log", [f"/{number}" for number in range(7)]
    connection = guest.connect("allowed.test")
    for target in asked[:5]:
        connection.ask(target)
    pages = list(net.client.pages(log, limit=2))
    entries = [each for page in pages for each in page]
    assert max(map(len, pages)) == 2 and paths(entries) == asked[:5]
    assert [each["id"] for each in entries] == sorted({each["id"] for each in entries})

    def follow(**headers):
        headers["Accept"] = "text/event-stream"
        return net.client.request("GET", log, headers=headers).frames()

    frames = follow()
    assert [next(frames)["entry"] for _ in entries] == entries
    resumed = follow(**{"Last-Event-ID": str(entries[-1]["id"])})
    connection.ask(asked[5])
    frame = next(frames)
    assert (frame["type"], frame["entry"]["path"]) == ("network", asked[5])
    assert frame["event_id"] == str(frame["entry"]["id"])

    connection.ask(asked[6])
    guest.box.delete()
    *last, closed = frames
    assert (paths(each["entry"] for each in last), closed["type"]) == (asked[6:], "closed")
    assert paths(each.get("entry", {}) for each in resumed) == asked[5:]
    kept = net.client.get(log).ok()["data"]
    assert paths(kept) == asked
    newest = net.client.get("/v1/network-logs").ok()["data"][0]
    assert newest == {
        "sandbox_id": guest.box.id,
        "entries": len(kept),
        "last_time": kept[-1]["time"],
    }


def test_entries_age_out(guest, net):
    guest.allow("allowed.test")
    guest.get("allowed.test", "/old")
    [old] = guest.log(path="/old")
    with net.configured(more='log_retention = "1s"'):
        eventually(lambda: not guest.log(path="/old"))
    guest.get("allowed.test", "/new")
    assert guest.log(path="/new")[0]["id"] > old["id"]


def test_the_suggested_policy_allows_what_was_tried_and_no_more(new_guest, internet):
    guest = new_guest(network_policy=policy("allowed.test"))

    def attempts():
        return [
            guest.get("allowed.test", "/api/a").status == 200,
            guest.get("allowed.test", "/api/b", method="POST").status == 200,
            guest.connect("neighbour.test").ask().status == 200,
            guest.echo("other.test", PORT) == b"ping\n",
            guest.echo(OTHER, PORT) == b"ping\n",
        ]

    assert attempts() == [True, True, False, False, False]
    everything = guest.box.get("/network-policy/suggestion").ok()
    allowed_only = guest.box.get("/network-policy/suggestion", allowed_only="true").ok()
    guest.set_policy(allowed_only).ok()
    assert attempts() == [True, True, False, False, False]
    guest.set_policy(everything).ok()
    assert all(attempts())
    assert guest.get("allowed.test", "/api/a", method="DELETE").status == 403
    assert guest.get("allowed.test", "/other").status == 403
    assert guest.get("forbidden.test").status == guest.get("api.allowed.test").status == 403
    assert guest.echo(SHARED, PORT) == guest.echo("allowed.test", PORT) == b""


def test_the_suggestion_for_a_sandbox_with_no_network_has_the_names_it_wanted(new_guest):
    guest = new_guest()
    assert guest.box.run(["curl", "https://allowed.test"]).exit["exit_code"] == 6
    guest.set_policy(guest.box.get("/network-policy/suggestion").ok()).ok()
    assert guest.get("allowed.test").verdict == ALLOWED
    assert guest.get("other.test").status == 403


def test_the_counters(guest):
    def stats():
        return guest.box.get("/stats").ok()

    guest.allow(SHARED)
    eventually(lambda: stats()["tcp_active_connections"] == 0)
    before = stats()
    line = bytes(9999) + b"\n"
    assert guest.connect(SHARED, PORT).echo(line) == line
    assert guest.echo(FORBIDDEN, PORT) == b""
    guest.udp(SHARED, PORT).send(b"abc").call("recv", 9)
    eventually(lambda: stats()["tcp_active_connections"] == 1)
    after = stats()
    grew = {name: after[name] - before[name] for name in after if type(after[name]) is int}
    assert after["net_gateway_reachable"]
    assert (grew["tcp_total_connections"], grew["tcp_denied_connections"]) == (2, 1)
    assert after["udp_active_mappings"] == 1
    assert min(grew["network_tx_bytes"], grew["network_rx_bytes"]) >= len(line)
    assert grew["bytes_forwarded"] >= 2 * len(line)
    guest.call("close_all")
    eventually(lambda: stats()["tcp_active_connections"] == 0)
