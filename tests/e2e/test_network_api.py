"""The routes for policies and secrets."""

import re

import pytest
from harness.client import WAIT
from harness.guest import ALLOWED, policy, rule
from harness.network import SECRET, dummy_value, header_rule

FULL = policy(
    rule("allowed.test", methods=["GET"], path_prefix="/a"),
    "*.allowed.test",
    rule("other.test", ports=[5432]),
    "203.0.113.0/24",
    deny=["forbidden.test", "198.51.100.11"],
    version="v1",
    profiles=["sites"],
    tls_interception="on",
    tls_interception_exemptions=[{"domain": "other.test"}],
    network_credential_rules=[header_rule(destination={"port": 443})],
)


def contains(whole, part):
    if isinstance(part, dict):
        return all(name in whole and contains(whole[name], each) for name, each in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


def test_a_policy_reads_back_and_can_be_put_again(guest, net):
    net.renew_secret()
    guest.set_policy(FULL).ok()
    stored = guest.box.get("/network-policy").ok()
    assert contains(stored, FULL)
    guest.set_policy(stored).ok()
    assert guest.box.get("/network-policy").ok() == stored


def test_the_etag_changes_with_the_policy(guest):
    def etag():
        return guest.box.get("/network-policy").headers["ETag"]

    before = etag()
    assert before and etag() == before
    guest.allow("allowed.test")
    assert etag() != before


def test_patch_sets_a_policy_and_takes_it_away(guest, net):
    def patch(**change):
        net.client.request("PATCH", guest.box.path, {"network_policy": change}).ok()

    patch(mode="set", policy=policy("allowed.test"))
    assert guest.get("allowed.test").verdict == ALLOWED
    patch(mode="inherit_template_default")
    with pytest.raises(OSError, match="gaierror"):
        guest.resolve("allowed.test")
    for change in ({"mode": "set"}, {"mode": "merge", "policy": policy()}):
        net.client.request("PATCH", guest.box.path, {"network_policy": change}).error(422)


def with_rule(**fields):
    return policy(network_credential_rules=[header_rule(**fields)])


BAD_POLICIES = {
    "version": policy(version="v2"),
    "default_action": policy(default="maybe"),
    "no_default_action": {"egress": {"allow": []}},
    "empty_destination": policy({}),
    "two_kinds": policy({"domain": "allowed.test", "ip": "192.0.2.1"}),
    "unknown_member": policy(rule("allowed.test", port_range="1-9")),
    "url_as_domain": policy({"domain": "https://allowed.test/"}),
    "wildcard_as_domain": policy({"domain": "*.allowed.test"}),
    "address_as_domain": policy({"domain": "192.0.2.1"}),
    "long_domain": policy({"domain": "a." * 130 + "test"}),
    "inner_wildcard": policy({"wildcard_domain": "a.*.test"}),
    "address": policy({"ip": "192.0.2.256"}),
    "range": policy({"cidr": "192.0.2.0/33"}),
    "port_zero": policy(rule("allowed.test", ports=[0])),
    "port_too_high": policy(rule("allowed.test", ports=[65536])),
    "method": policy(rule("allowed.test", methods=["GET /"])),
    "relative_prefix": policy(rule("allowed.test", path_prefix="a")),
    "ambiguous_prefix": policy(rule("allowed.test", path_prefix="/a/../b")),
    "too_many": policy(*(f"n{number}.test" for number in range(1001))),
    "unknown_profile": policy(profiles=["missing"]),
    "interception": policy(tls_interception="sometimes"),
    "rule_without_interception": {**with_rule(), "tls_interception": "off"},
    "rule_for_unknown_secret": with_rule(secret="MISSING"),
    "rule_for_host_header": with_rule(header="Host"),
    "rule_for_framing_header": with_rule(header="Transfer-Encoding"),
    "line_break_in_prefix": with_rule(binding={"prefix": "a\r\nb: "}),
}


@pytest.mark.parametrize("document", BAD_POLICIES.values(), ids=BAD_POLICIES)
def test_a_bad_policy_is_refused_and_changes_nothing(guest, net, document):
    net.renew_secret()
    before = guest.box.get("/network-policy").ok()
    assert guest.set_policy(document).error(422, "invalid_request")["details"]["field"]
    assert guest.box.get("/network-policy").ok() == before
    net.client.post("/v1/sandboxes", {"template": "base", "network_policy": document}).error(422)


def test_the_largest_policy_is_enforced(guest):
    names = [f"{'a' * 60}.{'b' * 60}.n{number}.test" for number in range(999)]
    guest.allow(*names, "allowed.test", deny=[*names, "forbidden.test"])
    assert guest.get("allowed.test").verdict == ALLOWED
    assert guest.get("forbidden.test").verdict == (403, "egress.deny[999]")


def test_the_life_of_a_secret(net):
    path = "/v1/secrets/a.B_c-1"
    net.client.get(path).error(404)
    made = net.put_secret("a.B_c-1", value=dummy_value(), hosts=["*.allowed.test:8443"]).ok()
    assert made.keys() == {"name", "hosts", "headers", "source", "version"} | {
        "kind",
        "details",
        "placeholder_prefix",
        "created_at",
        "updated_at",
    }
    assert (made["name"], made["hosts"], made["source"]) == (
        "a.B_c-1",
        ["*.allowed.test:8443"],
        None,
    )
    assert [each.lower() for each in made["headers"]] == [
        "authorization",
        "x-api-key",
        "vendor-keys",
    ]
    assert net.client.get(path).ok() == made
    assert made in net.client.get("/v1/secrets").ok()["data"]

    net.put_secret("a.B_c-1", hosts=made["hosts"], headers=["X-API-Key"]).ok()
    rotated = net.put_secret("a.B_c-1", value=dummy_value(), hosts=["other.test"]).ok()
    assert [each.lower() for each in rotated["headers"]] == ["x-api-key"]
    assert rotated["version"] > made["version"] and rotated["created_at"] == made["created_at"]

    assert net.delete_secret("a.B_c-1").ok() == {"ok": True}
    net.client.get(path).error(404)


def test_secrets_are_listed_in_pages(net):
    names = {f"PAGED_{number}" for number in range(5)}
    for name in names:
        net.put_secret(name, value=dummy_value(), hosts=["allowed.test"]).ok()
    pages = list(net.client.pages("/v1/secrets", limit=2))
    listed = [each["name"] for page in pages for each in page]
    assert max(map(len, pages)) == 2 and len(listed) == len(set(listed)) and names <= set(listed)
    for name in names:
        net.delete_secret(name).ok()


BAD_SECRETS = {
    "short": {"value": "1234567"},
    "long": {"value": "x" * 8193},
    "line_break": {"value": "12345678\r\nHost: a"},
    "no_hosts": {"hosts": None},
    "empty_hosts": {"hosts": []},
    "every_host": {"hosts": ["*"]},
    "url_as_host": {"hosts": ["https://allowed.test"]},
    "bad_port": {"hosts": ["allowed.test:0"]},
    "too_many_hosts": {"hosts": [f"n{number}.test" for number in range(65)]},
    "bad_header": {"headers": ["a b"]},
    "host_header": {"headers": ["Host"]},
    "framing_header": {"headers": ["Content-Length"]},
    "value_and_source": {"source": {"name": "files", "path": "a"}},
    "unknown_member": {"scope": "all"},
}


@pytest.mark.parametrize("fields", BAD_SECRETS.values(), ids=BAD_SECRETS)
def test_a_bad_secret_is_refused(net, fields):
    net.put_secret("BAD", **{"value": dummy_value(), "hosts": ["allowed.test"], **fields}).error(
        422
    )
    net.client.get("/v1/secrets/BAD").error(404)


@pytest.mark.parametrize("name", ["a%20b", "a%2Fb", "x" * 129], ids=["space", "slash", "long"])
def test_a_bad_name_for_a_secret_is_refused(net, name):
    reply = net.put_secret(name, value=dummy_value(), hosts=["allowed.test"])
    assert reply.status in (400, 404, 422)


def test_the_longest_value_is_delivered(holder, internet, net):
    net.put_secret(value="v" * 8192, hosts=["allowed.test"]).ok()
    holder.allow("allowed.test")
    assert holder.get("allowed.test", headers={"X-API-Key": holder.placeholder}).verdict == ALLOWED
    assert internet.requests[0].headers["x-api-key"] == "v" * 8192


@pytest.mark.parametrize(
    ("change", "narrows"),
    [
        ({"hosts": ["api.allowed.test"]}, True),
        ({"hosts": ["*.b.allowed.test:443", "other.test:443"]}, True),
        ({"headers": ["authorization"]}, True),
        ({"hosts": ["allowed.test"]}, False),
        ({"hosts": ["other.test"]}, False),
        ({"hosts": ["*.other.test:443"]}, False),
        ({"headers": ["Cookie"]}, False),
    ],
    ids=str,
)
def test_without_the_value_a_secret_only_narrows(net, change, narrows):
    hosts = ["*.allowed.test", "other.test:443"]
    before = net.put_secret("NARROW", value=dummy_value(), hosts=hosts).ok()
    reply = net.put_secret("NARROW", **{"hosts": hosts, **change})
    if narrows:
        reply.ok()
    else:
        reply.error(403, "forbidden")
        assert net.client.get("/v1/secrets/NARROW").ok() == before
    net.delete_secret("NARROW").ok()


BAD_USES = {
    "unknown": [{"name": "MISSING"}],
    "wider_hosts": [{"name": SECRET, "hosts": ["other.test"]}],
    "wider_wildcard": [{"name": SECRET, "hosts": ["*.allowed.test"]}],
    "wider_headers": [{"name": SECRET, "headers": ["Cookie"]}],
    "bad_variable": [{"name": SECRET, "env": "A=B"}],
    "one_variable_twice": [{"name": SECRET}] * 2,
    "too_many": [{"name": SECRET, "env": f"V{number}"} for number in range(65)],
}


@pytest.mark.parametrize("uses", BAD_USES.values(), ids=BAD_USES)
def test_a_sandbox_cannot_ask_for_more_than_a_secret_allows(net, uses):
    net.renew_secret()
    before = net.client.sandbox_ids()
    body = {"template": "base", "secrets": uses}
    net.client.post("/v1/sandboxes", body, headers=WAIT).error(422, "invalid_request")
    assert net.client.sandbox_ids() == before


def test_a_sandbox_lists_its_secrets_and_holds_placeholders(holder):
    [listed] = holder.box.get().ok()["secrets"]
    assert listed.keys() == {"name", "env", "hosts", "headers"}
    assert (listed["name"], listed["env"]) == (SECRET, SECRET)
    assert re.fullmatch("space_secret_[0-9a-f]{32}", holder.placeholder)
    assert holder.box.out(f"echo ${SECRET}") == holder.placeholder
