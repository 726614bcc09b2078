"""What a guest's DNS queries get, and which of them leave the host."""

import io
import ipaddress
import json
import zipfile
import zlib
from importlib.util import find_spec
from pathlib import Path

import dns.flags
import dns.message
import dns.rcode
import pytest
from harness.dns import MX, SRV, TXT, Records, framed, mail, service, text
from harness.guest import ALLOWED, GATEWAY, policy, rule
from harness.internet import OTHER, PORT, PRIVATE, RESOLVER, SHARED

OLD_STAND_INS = ipaddress.ip_network("198.18.0.0/15")


def ask(guest, name, kind, tcp=False):
    """dnspython writes the query and reads the reply."""
    query = dns.message.make_query(name, kind, use_edns=0)
    if tcp:
        incoming = guest.connect(GATEWAY, 53).send(framed(query.to_wire())).incoming
        wire = incoming.read(int.from_bytes(incoming.read(2)))
    else:
        wire = guest.udp(GATEWAY, 53).send(query.to_wire()).call("recv", 65536)
    reply = dns.message.from_wire(wire)
    assert query.is_response(reply) and not reply.additional and not reply.authority
    return reply


def records(guest, name, kind, **how):
    return sorted(
        str(each) for each in ask(guest, name, kind, **how).resolve_chaining().answer or []
    )


def test_an_allowed_name_looks_public_and_its_old_address_still_works(guest, internet):
    guest.allow(rule("allowed.test", ports=[443, PORT]), "db.internal")
    address = ipaddress.ip_address(guest.resolve("allowed.test"))
    assert address.is_global and not address.is_reserved and not internet.queries
    cached = OLD_STAND_INS[zlib.crc32(b"allowed.test") % 2**17]  # As the last release gave it out.
    for each in (address, cached):
        assert guest.echo(str(each), PORT) == b"ping\n"
        assert guest.tls("allowed.test", via=str(each)).ask().verdict == ALLOWED
    for name in ("forbidden.test", "db.internal"):
        assert ipaddress.ip_address(guest.resolve(name)) in OLD_STAND_INS


def test_a_rule_for_an_address_among_the_stand_ins_wins(guest, internet):
    """The address is denied on the port that is tried, so that nothing is dialled."""
    guest.allow(rule("allowed.test", ports=[PORT]))
    address = guest.resolve("allowed.test")
    assert guest.echo(address, PORT) == b"ping\n"
    guest.allow(rule("allowed.test", ports=[PORT]), address, deny=[rule(address, ports=[PORT])])
    assert guest.echo(address, PORT) == b""
    assert guest.log(host=address, rule="egress.deny[0]")
    assert guest.resolve("allowed.test") != address
    assert guest.echo("allowed.test", PORT) == b"ping\n"


def test_records_of_an_allowed_name_are_answered(guest, internet):
    guest.allow("allowed.test")
    internet.zone["_mongodb._tcp.allowed.test"] = Records({SRV: [service("db.allowed.test", PORT)]})
    internet.zone["allowed.test"] = "alias.test"
    internet.zone["alias.test"] = Records({TXT: [text("a=b")], MX: [mail("mx.other.test")]})
    for tcp in (False, True):
        found = records(guest, "_MongoDB._tcp.allowed.test", "SRV", tcp=tcp)
        assert [each.lower() for each in found] == [f"0 0 {PORT} db.allowed.test."]
        assert records(guest, "allowed.test", "TXT", tcp=tcp) == ['"a=b"']
        assert records(guest, "allowed.test", "MX", tcp=tcp) == ["10 mx.other.test."]
    assert records(guest, "_none._tcp.allowed.test", "SRV") == []
    assert guest.log(host="allowed.test", method="SRV", path="_mongodb._tcp", action="allow")
    assert guest.get("mx.other.test").status == 403


@pytest.mark.parametrize("target", ["db.corp.internal", "forbidden.test"])
def test_an_alias_does_not_lead_to_a_denied_or_internal_names_records(guest, internet, target):
    guest.allow(deny=["forbidden.test"], default="allow")
    for name, alias in (("allowed.test", target), ("other.test", "alias.test")):
        internet.zone[name] = alias
        internet.zone[alias] = Records({TXT: [text("a=b")]})
    assert not ask(guest, "allowed.test", "TXT").answer
    assert records(guest, "other.test", "TXT") == ['"a=b"']


def test_a_large_answer_needs_tcp_and_a_huge_one_fails(guest, internet):
    guest.allow("allowed.test", "other.test")
    for name, count in (("allowed.test", 10), ("other.test", 100)):
        internet.zone[name] = Records({TXT: [text(f"{n:0200}") for n in range(count)]})
    assert ask(guest, "allowed.test", "TXT").flags & dns.flags.TC
    assert len(records(guest, "allowed.test", "TXT", tcp=True)) == 10
    assert ask(guest, "other.test", "TXT", tcp=True).rcode() == dns.rcode.SERVFAIL
    assert "16 KiB" in guest.log(host="other.test")[0]["error"]


@pytest.mark.parametrize("default", ["deny", "ask"])
def test_records_of_a_denied_name_are_never_looked_up(guest, internet, default):
    guest.allow("allowed.test", "*.other.test", deny=["smuggled.other.test"], default=default)
    for name, kind in [
        ("smuggled.allowed.test", "TXT"),
        ("smuggled.other.test", "MX"),
        ("_a._tcp.smuggled.other.test", "SRV"),
        ("_smuggled._tcp.allowed.test", "TXT"),
        ("_smuggled-at-length._tcp.allowed.test", "SRV"),
        ("_a._smuggled.allowed.test", "SRV"),
        ("smuggled._a._tcp.allowed.test", "SRV"),
    ]:
        assert records(guest, name, kind) == []
    assert not internet.seen_at(RESOLVER)
    records(guest, "_a._tcp.allowed.test", "SRV")
    assert set(internet.queries) == {"allowed.test", "_a._tcp.allowed.test"}


def test_an_open_network_reads_no_private_records(guest, internet):
    guest.allow(default="allow")
    for name, address in (("inner.test", PRIVATE), ("db.internal", OTHER), ("outer.test", OTHER)):
        internet.zone[name] = Records({TXT: [text("note")]}, [address])
    assert records(guest, "inner.test", "TXT") == records(guest, "db.internal", "TXT") == []
    assert len(guest.log(rule="private")) == 2 and not internet.saw("db.internal")
    assert records(guest, "outer.test", "TXT") == ['"note"']


def test_a_suggestion_after_apt_has_only_real_destinations(new_guest, net, internet):
    guest = new_guest()
    box = guest.box
    internet.zone["_http._tcp.allowed.test"] = Records({SRV: [service("mirror.test", 80)]})
    fetch = (
        "/usr/lib/apt/apt-helper -o Acquire::Retries=0 download-file http://allowed.test/a /tmp/a"
    )

    def suggested():
        allow = json.loads(net.cli("net", "suggest", box.id).stdout)["egress"]["allow"]
        return [each["domain"] for each in allow]

    box.run(fetch, user="root")
    assert guest.log(method="SRV", action="deny") and suggested() == ["allowed.test"]
    guest.allow("allowed.test")
    box.out(fetch, user="root")
    assert "_http._tcp.allowed.test" in internet.queries and internet.served() == [
        "GET allowed.test/a"
    ]
    assert suggested() == ["allowed.test"]


@pytest.mark.slow
def test_node_reads_records_and_switches_to_tcp(guest, internet):
    guest.allow("allowed.test")
    many = [text(f"{n:0200}") for n in range(10)]
    internet.zone["allowed.test"] = Records({TXT: many, MX: [mail("mx.other.test")]})
    program = """const dns = require("dns").promises;
        Promise.all([dns.resolveTxt("allowed.test"), dns.resolveMx("allowed.test")])
          .then(([txt, mx]) => console.log(txt.length, mx[0].exchange))"""
    assert guest.box.out(["node", "-e", program]).strip() == "10 mx.other.test"


@pytest.mark.slow
def test_pymongo_finds_its_servers(new_guest, internet):
    box = new_guest(network_policy=policy(rule("*.allowed.test", ports=[PORT]))).box
    internet.zone |= {
        "_mongodb._tcp.db.allowed.test": Records({SRV: [service("one.allowed.test", PORT)]}),
        "db.allowed.test": Records({TXT: [text("replicaSet=blue")]}),
        "one.allowed.test": [SHARED],
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for package in ("pymongo", "bson", "dns"):
            folder = Path(find_spec(package).origin).parent
            for path in folder.rglob("*.py"):
                archive.write(path, path.relative_to(folder.parent))
    box.put("/tmp/lib.zip", packed.getvalue()).ok()
    program = """
import contextlib, sys
sys.path.insert(0, "/tmp/lib.zip")
import pymongo
client = pymongo.MongoClient("mongodb+srv://db.allowed.test/?tls=false", timeoutMS=8000)
with contextlib.suppress(pymongo.errors.PyMongoError):  # The server only listens.
    client.admin.command("ping")
print(client.options.replica_set_name, *client.topology_description.server_descriptions())
"""
    assert box.out(["python3", "-c", program]).strip() == f"blue ('one.allowed.test', {PORT})"
    assert internet.saw("PyMongo")
