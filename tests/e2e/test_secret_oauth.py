"""Conformance: the server gets and renews short-lived tokens, and no token reaches a guest."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlencode

import jwt
import pytest
from harness.guest import policy
from harness.internet import PRIVATE
from harness.network import bearer
from harness.oauth import CLIENT_ID, TOKEN_URL, Provider, private_key
from harness.server import eventually, memory_has

NAME = "ACCOUNT"
FORM = {"content-type": "application/x-www-form-urlencoded"}
HOSTS = ["allowed.test", "auth.tokens.test", "other.test"]


@pytest.fixture
def provider(internet, guest, holder, net):
    guest.allow(*HOSTS)
    holder.allow(*HOSTS)
    yield Provider(internet)
    guest.take(NAME)
    holder.take(NAME)
    net.delete_secret(NAME)


def store(server, **members):
    oauth = {"token_url": TOKEN_URL, "client_id": CLIENT_ID, **members}
    body = {"oauth": oauth, "hosts": ["allowed.test"]}
    return server.client.request("PUT", f"/v1/secrets/{NAME}", body).ok()


def call(guest, token, host="allowed.test"):
    return guest.get(host, "/api", headers=bearer(token))


def owner(guest, token):
    """Whose token the API got."""
    reply = call(guest, token)
    assert reply.status == 200, reply.body
    name, echo = reply.body.decode().split()
    assert set(echo) == {"*"}
    return name


def post(guest, target="/oauth/token", headers=None, **fields):
    body = urlencode({"client_id": CLIENT_ID, **fields}).encode()
    return guest.tls("auth.tokens.test").ask(target, "POST", {**FORM, **(headers or {})}, body)


def log_in(guest, account="me", **options):
    return post(guest, grant_type="authorization_code", code=f"for-{account}", **options)


@pytest.mark.parametrize("style", [{}, {"client_auth": "basic"}, {"body_format": "json"}])
def test_client_credentials_get_one_token_for_all_sandboxes(guest, holder, net, provider, style):
    shown = store(net, client_secret=provider.client_secret, scope="read", **style)
    assert shown["details"] == {"token_url": TOKEN_URL, "client_id": CLIENT_ID, "scope": "read"}
    provider.delay = 0.3
    texts = [(each, each.give(NAME)[NAME]) for each in (guest, holder)]
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(lambda pair: owner(*pair), texts)) == ["owner", "owner"]
    assert [each["scope"] for each in provider.grants] == ["read"]


def test_a_rotated_refresh_token_survives_a_crash_and_a_repeated_put(guest, net, provider):
    first = provider.refresh_token
    store(net, refresh_token=first)
    text = guest.give(NAME)[NAME]
    provider.lifetime = 1

    def await_renewal():
        count = len(provider.grants)
        eventually(lambda: owner(guest, text) and len(provider.grants) > count)

    await_renewal()
    net.restart()
    await_renewal()
    store(net, refresh_token=first, scope="narrower")
    net.put_secret(NAME, hosts=["allowed.test:443"]).ok()
    await_renewal()
    assert provider.refresh_token is not None and provider.grants[-1]["scope"] == "narrower"


def test_no_token_is_in_the_guest_and_no_refresh_token_in_its_gateway(guest, net, provider):
    first = provider.refresh_token
    store(net, refresh_token=first, client_secret=provider.client_secret)
    text = guest.give(NAME)[NAME]
    assert owner(guest, text) == "owner"
    access = provider.issued[-1]
    everything = [first, provider.client_secret, *provider.issued, text]
    assert memory_has(net.vmm_pid(guest.box), *everything) == {text}
    assert memory_has(net.gateway_pid(guest.box), *everything) == {access, text}
    stored = b"".join(each.read_bytes() for each in net.state.glob("space.db*"))
    shown = str([net.client.get("/v1/secrets").ok(), guest.log(), net.log.read_text()])
    assert [each for each in everything if each.encode() in stored or each in shown] == [text]


def test_a_token_goes_to_no_other_host_and_for_no_other_sandbox(guest, holder, net, provider):
    store(net, client_secret=provider.client_secret)
    text = guest.give(NAME)[NAME]
    assert call(guest, text, "other.test").status == 401
    assert call(holder, text).status == 401
    assert post(holder, grant_type="client_credentials", client_secret=text).status == 400
    assert provider.issued == []
    assert owner(guest, text) == "owner"


def test_an_oauth_client_in_the_guest_is_answered_with_its_placeholder(guest, net, provider):
    store(net, client_secret=provider.client_secret)
    text = guest.give(NAME)[NAME]
    for grant in (
        {"grant_type": "client_credentials", "client_secret": text},
        {"grant_type": "refresh_token", "refresh_token": text},
    ):
        reply = json.loads(post(guest, **grant).body)
        assert reply == {"access_token": text, "token_type": "Bearer", "expires_in": 3600}
    assert len(provider.grants) == 1
    assert post(guest, grant_type="password", password=text).verdict == (403, "secret")


def test_a_refusal_names_its_code_and_is_not_repeated_at_once(guest, net, provider):
    store(net, refresh_token="a token that was revoked")
    text = guest.give(NAME)[NAME]
    for _ in range(3):
        reply = call(guest, text)
        assert reply.verdict == (503, "secret") and b"400 (invalid_grant)" in reply.body
        assert b"revoked" not in reply.body
    assert len(provider.grants) < 3
    assert "invalid_grant" in guest.log(rule="secret")[0]["note"]


def test_a_token_endpoint_cannot_be_private_or_unverified(guest, internet, net, provider):
    internet.zone["inside.test"] = [PRIVATE]
    for host, why in [("inside.test", b"is private"), ("untrusted.test", b"certificate")]:
        store(net, token_url=f"https://{host}/oauth/token", client_secret=provider.client_secret)
        assert why in call(guest, guest.give(NAME)[NAME]).body
    assert provider.grants == [] and not internet.seen_at(PRIVATE)


def test_a_google_key_file_is_exchanged_for_a_token(guest, net, provider):
    key = {"type": "service_account", "project_id": "p", "private_key": private_key()}
    key |= {"private_key_id": "1", "client_email": "robot@p.test", "token_uri": TOKEN_URL}
    saved = json.dumps(key, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    options = ["--kind", "google_service_account", "--with", "scope=a b", "--host", "allowed.test"]
    assert net.cli("secret", "set", NAME, *options, input=saved).returncode == 0
    assert owner(guest, guest.give(NAME)[NAME]) == "owner"
    assert (provider.grants[0]["iss"], provider.grants[0]["scope"]) == ("robot@p.test", "a b")
    assert not memory_has(net.gateway_pid(guest.box), private_key().splitlines()[5])


def test_a_github_apps_key_is_exchanged_for_a_limited_token(guest, net, provider):
    settings = ["app_id=12", "installation_id=7", "api_url=https://auth.tokens.test/api/v3/"]
    settings += ["repositories=a,b", "permissions.contents=read"]
    options = ["--kind", "github_app", "--host", "allowed.test", *(f"--with={s}" for s in settings)]
    pem = private_key("TraditionalOpenSSL").encode()
    assert net.cli("secret", "set", NAME, *options, input=pem).returncode == 0
    assert owner(guest, guest.give(NAME)[NAME]) == "owner"
    limits = {"repositories": ["a", "b"], "permissions": {"contents": "read"}}
    assert provider.grants == [{"iss": 12, **limits}]


@pytest.fixture
def login(guest, net, provider):
    assert (
        net.cli("secret", "set", NAME, "--login", TOKEN_URL, "--host", "allowed.test").returncode
        == 0
    )
    return guest.give(NAME)[NAME]


def test_a_login_leaves_its_tokens_outside(guest, holder, net, provider, login):
    assert b"no tool has logged in" in call(guest, login).body
    pending = post(guest, grant_type="authorization_code", code="not yet")
    assert (pending.status, json.loads(pending.body)["error"]) == (400, "authorization_pending")
    provider.lifetime = 1
    reply = log_in(guest)
    tokens = json.loads(reply.body)
    assert jwt.decode(tokens["id_token"], options={"verify_signature": False})["sub"] == "me"
    assert tokens["account"]["name"] == "me" and "set-cookie" not in reply.headers
    assert net.client.get(f"/v1/secrets/{NAME}").ok()["details"]["logged_in"]

    # The server renews it by itself, and the tool's own refresh never reaches the provider.
    net.restart()
    provider.lifetime = 3600
    eventually(lambda: owner(guest, tokens["access_token"]) and len(provider.grants) == 3)
    again = json.loads(
        post(guest, grant_type="refresh_token", refresh_token=tokens["refresh_token"]).body
    )
    assert [owner(guest, each) for each in (again["access_token"], login)] == ["me", "me"]
    assert len(provider.grants) == 3
    assert memory_has(net.vmm_pid(guest.box), *provider.issued, login) == {login}
    assert not memory_has(net.gateway_pid(guest.box), provider.refresh_token)

    # What the tool saved works in another sandbox, but only once that one has the secret.
    assert call(holder, tokens["access_token"]).status == 401
    holder.give(NAME)
    assert owner(holder, tokens["access_token"]) == "me"


def test_a_login_that_is_answered_with_a_form_is_kept_too(guest, provider, login):
    reply = log_in(guest, headers={"accept": FORM["content-type"]})
    assert owner(guest, parse_qs(reply.body.decode())["access_token"][0]) == "me"
    assert [each for each in provider.issued if each.encode() in reply.body] == []


def test_a_failed_login_does_not_quote_the_clients_secret(guest, net, provider, login):
    store(net, login=True, client_secret=provider.client_secret)
    reply = post(guest, grant_type="authorization_code", code="wrong")
    assert provider.grants[0]["client_secret"] == provider.client_secret
    assert json.loads(reply.body) == {"error": "authorization_pending"}


def test_a_server_that_is_stopped_first_stores_the_renewal_under_way(guest, net, provider):
    store(net, refresh_token=provider.refresh_token)
    text = guest.give(NAME)[NAME]
    provider.delay = 2
    guest.tls("allowed.test").send_request("/api", headers=bearer(text))
    eventually(lambda: provider.grants)
    net.stop()
    net.start()
    eventually(lambda: call(guest, text).status == 200)
    assert len(provider.grants) == 1


@pytest.mark.slow
def test_a_refused_token_is_renewed_once_however_many_gateways_hold_it(
    guest, holder, net, provider
):
    store(net, client_secret=provider.client_secret)
    pairs = [(each, each.give(NAME)[NAME]) for each in (guest, holder)]
    assert [owner(*pair) for pair in pairs] == ["owner", "owner"]
    provider.valid.clear()
    for pair in pairs:
        time.sleep(31)  # A younger token is never renewed early.
        assert [call(*pair).status for _ in range(2)] == [401, 200]
    assert len(provider.grants) == 2


def test_a_guest_cannot_replace_a_login(guest, net, provider, login):
    assert log_in(guest).status == 200
    second = log_in(guest, "intruder")
    assert second.verdict == (403, "secret") and b"set the secret again" in second.body
    assert (owner(guest, login), len(provider.grants)) == ("me", 1)
    store(net, login=True)
    assert call(guest, login).status == 503
    assert log_in(guest, "colleague").status == 200
    assert owner(guest, login) == "colleague"


@pytest.mark.parametrize(
    "target", ["/oauth/token/", "/oauth//token", "/oauth/%74oken", "/a/../oauth/token"]
)
def test_no_other_spelling_of_the_endpoint_gets_a_login_past(guest, internet, login, target):
    assert log_in(guest, target=target).verdict == (403, "secret")
    assert internet.served() == []


@pytest.mark.parametrize(
    ("credential", "field"),
    [
        ({"oauth": {"token_url": "http://a.test/", "refresh_token": "hidden"}}, "oauth.token_url"),
        ({"oauth": {"token_url": TOKEN_URL}}, "oauth.refresh_token"),
        (
            {"oauth": {"token_url": TOKEN_URL, "refresh_token": "hidden\u200b"}},
            "oauth.refresh_token",
        ),
        ({"oauth": {"token_url": TOKEN_URL, "login": True}, "value": "hidden too"}, "oauth"),
        ({"aws": {"access_key_id": "hidden/", "secret_access_key": "b"}}, "aws.access_key_id"),
        (
            {"github_app": {"app_id": 1, "installation_id": 2, "private_key": "hidden"}},
            "github_app.private_key",
        ),
    ],
)
def test_a_bad_credential_is_refused_by_name_and_not_repeated(net, credential, field):
    error = net.put_secret("REFUSED", hosts=["allowed.test"], **credential).error(422)
    assert error["message"].startswith(f"{field}: ") and "hidden" not in str(error)


def test_a_cluster_renews_a_token_once_for_all_workers(cluster, internet):
    provider = Provider(internet)
    provider.lifetime, provider.delay = 2, 0.5
    store(cluster, refresh_token=provider.refresh_token)
    spec = {"network_policy": policy("allowed.test"), "secrets": [{"name": NAME}]}
    boxes = [cluster.create_on(worker, **spec) for worker in cluster.workers]
    fetch = (
        f'curl -fsS -H "Authorization: Bearer ${NAME}" "https://allowed.test/api?[1-20]" --rate 5/s'
    )
    with ThreadPoolExecutor() as threads:
        outputs = list(threads.map(lambda box: box.out(fetch), boxes))
    assert [each.count("owner") for each in outputs] == [20, 20]
    assert len(provider.grants) >= 2 and provider.refresh_token is not None
    cluster.client.request("DELETE", f"/v1/secrets/{NAME}").ok()
