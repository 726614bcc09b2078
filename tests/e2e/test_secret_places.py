"""Conformance: the places beyond headers that a secret can opt in to, and giving and taking."""

import json
import re
import shlex
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from harness.guest import ALLOWED, policy
from harness.guest_http import Http2, dial, each_tls_protocol
from harness.network import SECRET, bearer, dummy_value, header_rule, stem

FORM = {"content-type": "application/x-www-form-urlencoded"}
JSON = {"content-type": "application/json; charset=utf-8"}
PLACES = {"query": ["key"], "paths": ["/bot"], "fields": ["client_secret", "auth.token"]}


@pytest.fixture
def keyed(guest, net):
    """Gives the guest a secret with these fields. Returns its value and its placeholder."""
    guest.allow("allowed.test", "h1.test", "other.test")

    def give(**fields):
        value = dummy_value()
        net.put_secret("KEY", value=value, hosts=["allowed.test", "h1.test"], **fields).ok()
        return value, guest.give("KEY")["KEY"]

    yield give
    guest.take("KEY")
    net.delete_secret("KEY")


def notes(guest):
    return [each["note"] for each in guest.log() if each["note"]]


@pytest.mark.parametrize("header", ["x-goog-api-key", "api-key", "PRIVATE-TOKEN"])
def test_the_vendors_headers_work_by_default(guest, internet, keyed, header):
    value, text = keyed()
    assert guest.get("allowed.test", headers={header: text}).verdict == ALLOWED
    assert internet.requests[0].headers[header.lower()] == value
    assert notes(guest) == []


@each_tls_protocol
def test_a_secret_goes_in_the_query_and_the_path_that_it_names(guest, internet, keyed, protocol):
    value, text = keyed(**PLACES)
    connection = dial(guest, protocol, "allowed.test")
    connection.ask(f"/v1?a=%2F+b&key={text}&other={text}")
    connection.ask(f"/bot{text}/getMe")
    query, path = (each.target for each in internet.requests)
    assert query == f"/v1?a=%2F+b&key={quote(value, safe='')}&other={text}"
    assert path == f"/bot{quote(value, safe='/+=')}/getMe"
    log = guest.log(protocol="https")
    assert [each["secrets"] for each in log] == [["KEY"], ["KEY"]]
    assert stem(value) not in str(log)


@each_tls_protocol
@pytest.mark.parametrize("host", ["allowed.test", "h1.test"])
def test_a_secret_goes_in_the_field_that_it_names(guest, internet, keyed, protocol, host):
    value, text = keyed(**PLACES)
    connection = dial(guest, protocol, host)
    connection.ask("/", "POST", FORM, f"grant_type=x&client_secret={text}&note={text}".encode())
    document = '{"n": 123456789012345678901234567890.10,\n "auth": {"token" : "%s"}}'
    connection.ask("/", "POST", JSON, (document % text).encode())
    form, as_json = (each.body.decode() for each in internet.requests)
    assert parse_qs(form) == {"grant_type": ["x"], "client_secret": [value], "note": [text]}
    assert as_json == document % json.dumps(value)[1:-1]


def test_curl_sends_a_large_chunked_document_with_a_secret_at_its_end(guest, internet, keyed):
    value, _ = keyed(**PLACES)
    document = """printf '{"data": "%s", "client_secret": "%s"}' $(seq -s, 300000) $KEY"""
    headers = "-H 'Content-Type: application/json' -H 'Expect: 100-continue'"
    guest.box.out(f"{document} | curl -fsS --http1.1 -T - {headers} https://allowed.test/")
    sent = json.loads(internet.requests[0].body)
    assert (sent["client_secret"], sent["data"][-13:]) == (value, "299999,300000")


@pytest.mark.parametrize(
    ("target", "headers", "body"),
    [
        ("/?q={0}&keys={0}&key=x{0}", {}, ""),
        ("/x/bot{0}", {}, ""),
        ("/", JSON, '{{"text": "{0}"}}'),
        ("/", JSON, '{{"text": {{"client_secret": "{0}"}}}}'),
        ("/", JSON, '{{"text": "{0}", "client_secret": "{0}"}}'),
        ("/", JSON, '{{"client_secret": "{0}", "client_secret": "x"}}'),
        ("/", JSON, 'text=,"client_secret":"{0}"'),
        ("/", FORM, '{{"text": "&client_secret={0}&"}}'),
        ("/", {"content-type": "text/plain"}, "client_secret={0}"),
    ],
)
def test_a_secret_goes_in_no_other_place(guest, internet, keyed, target, headers, body):
    value, text = keyed(**PLACES)
    guest.tls("allowed.test").ask(target.format(text), "POST", headers, body.format(text).encode())
    assert internet.saw(text) and not internet.saw(stem(value))
    assert ["went out unswapped" in each for each in notes(guest)] == [True]


def test_those_places_are_only_for_its_hosts_and_over_tls(guest, internet, keyed):
    value, text = keyed(**PLACES)
    request = (f"/bot{text}?key={text}", "POST", FORM, f"client_secret={text}".encode())
    guest.tls("other.test").ask(*request)
    guest.connect("allowed.test").ask(*request)
    assert not internet.saw(stem(value))
    elsewhere, plain = notes(guest)
    assert "--host other.test" in elsewhere and "only over HTTPS" in plain
    guest.tls("allowed.test").ask(*request)
    assert text not in str(internet.requests[-1].target) + internet.requests[-1].body.decode()


@pytest.mark.parametrize(
    ("target", "headers", "body", "remedy"),
    [
        ("/", {"X-Odd": "{0}"}, "", ["--header", "x-odd"]),
        ("/?a=1&key={0}", {}, "", ["--query", "key"]),
        ("/bot{0}/getMe", {}, "", ["--path", "/bot"]),
        ("/", FORM, "a=1&client_secret={0}", ["--field", "client_secret"]),
        ("/", JSON, '{{"a": 1, "api_key": "{0}"}}', ["--field", "api_key"]),
        ("/", JSON, '{{"auth": {{"token": "{0}"}}}}', ["--field", "auth.token"]),
    ],
)
def test_the_log_gives_a_remedy_that_works(
    guest, internet, net, keyed, target, headers, body, remedy
):
    value, text = keyed()
    filled = {name: each.format(text) for name, each in headers.items()}
    request = (target.format(text), "POST", filled, body.format(text).encode())
    guest.tls("allowed.test").ask(*request)
    assert not internet.saw(stem(value))
    [note] = notes(guest)
    assert f"{' '.join(remedy)}`" in note

    for command in re.findall("`space (.*?)`", note.replace("SANDBOX", guest.box.id)):
        assert net.cli(*shlex.split(command), input=value.encode()).returncode == 0
    guest.tls("allowed.test").ask(*request)
    assert internet.saw(stem(value))
    guest.get("allowed.test", headers=bearer(text))
    assert internet.requests[-1].headers["authorization"] == f"Bearer {value}"


def test_a_masked_link_to_the_next_page_still_works(guest, internet, keyed):
    @internet.route("/")
    async def page(request):
        await request.respond(f"/next?{urlsplit(request.target).query}".encode())

    value, text = keyed(**PLACES)
    link = guest.get("allowed.test", f"/first?key={text}").body.decode()
    assert link.rstrip("*") == "/next?key="
    guest.get("allowed.test", link)
    assert internet.requests[-1].target == f"/next?key={quote(value, safe='')}"


def test_adding_a_place_needs_the_value_and_removing_one_does_not(guest, internet, net, keyed):
    value, text = keyed(query=["key"])
    assert "give its value again" in net.put_secret("KEY", query=["q"]).error(403)["message"]
    assert "query" not in net.put_secret("KEY", query=[]).ok()
    guest.get("allowed.test", f"/?key={text}&q={text}")
    assert not internet.saw(stem(value))


def test_a_placeholder_has_the_chosen_prefix(guest, internet, keyed):
    value, text = keyed(placeholder_prefix="123456:", **PLACES)
    assert text.startswith("123456:") and len(text) == 39
    guest.get("allowed.test", f"/bot{text}/x?key={quote(text)}", headers=bearer(text))
    assert text[7:] not in str(internet.requests[0].target)
    assert internet.requests[0].headers["authorization"] == f"Bearer {value}"


def test_another_sandboxs_placeholder_is_not_swapped(guest, holder, internet, keyed):
    value, text = keyed(**PLACES)
    holder.allow("allowed.test")
    holder.tls("allowed.test").ask(f"/bot{text}?key={text}", headers=bearer(text))
    assert internet.saw(text) and not internet.saw(stem(value))


def test_taking_a_secret_cuts_its_streams_and_unsets_its_variable(guest, internet, keyed):
    @internet.route("/stream")
    async def stream(request):
        await request.start()
        await request.write(b"first\n")

    value, text = keyed()
    connection = Http2(guest, "allowed.test")
    connection.until(connection.open("/stream", headers=bearer(text)), b"first\n")
    guest.take("KEY").ok()
    connection.until(1)
    assert connection.ended == {1: False}
    guest.get("allowed.test", headers=bearer(text))
    assert [stem(value) in str(each.fields) for each in internet.requests] == [True, False]
    assert "does not have" in notes(guest)[-1]
    assert guest.box.out("echo ${KEY-unset}") == "unset"
    assert guest.box.get().ok()["secrets"] == []
    guest.take("KEY").error(404)


@pytest.mark.parametrize("rest", ["pause", "suspend"])
def test_a_resting_sandbox_gets_a_secret_across_a_restart(net, internet, rest):
    value = net.renew_secret()
    box = net.client.create(network_policy=policy("allowed.test"), env={"OWN": "kept"})
    box.do(rest)
    state = box.state
    assert net.cli("secret", "give", box.id, f"MINE={SECRET}").returncode == 0
    assert box.state == state
    net.restart()
    box.do("wake")
    send = 'curl -fsS -H "Authorization: $MINE $OWN" https://allowed.test'
    box.out(send)
    assert internet.requests[-1].headers["authorization"] == f"{value} kept"
    box.delete()


def test_giving_a_secret_again_keeps_its_variable_and_placeholder(guest, keyed):
    keyed()
    chosen = guest.give("KEY", env="CHOSEN", hosts=["h1.test"])
    assert list(chosen) == ["CHOSEN"]
    guest.get("h1.test", f"/?key={chosen['CHOSEN']}")
    assert "give SANDBOX KEY@h1.test`" in notes(guest)[0]
    assert guest.give("KEY") == chosen


def test_a_refused_gift_changes_nothing(new_guest, net):
    net.renew_secret()
    guest = new_guest(env={"OWN": "kept"}, secrets=[{"name": SECRET}])
    before = guest.box.get().ok()["secrets"]
    for name, fields in [
        ("MISSING", {}),
        (SECRET, {"env": "OWN"}),
        (SECRET, {"hosts": ["other.test"]}),
        (SECRET, {"query": ["key"]}),
    ]:
        net.client.request("PUT", f"{guest.box.path}/secrets/{name}", fields).error(422)
    assert guest.box.get().ok()["secrets"] == before
    guest.allow("allowed.test", network_credential_rules=[header_rule()])
    assert "policy still sends" in guest.take(SECRET).error(409)["message"]
