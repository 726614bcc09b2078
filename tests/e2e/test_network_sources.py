"""Secrets that stay in the operator's own store: a folder, or Vault."""

import pytest
from harness.guest import ALLOWED
from harness.network import dummy_value, header_rule, stem
from harness.server import eventually
from harness.vault import Vault

UNAVAILABLE = (503, "secret")


@pytest.fixture
def refer(guest, internet, net):
    """Binds a secret from a source to allowed.test/private. What it returns gets what arrives."""

    def arriving():
        reply = guest.get("allowed.test", "/private")
        if reply.verdict != ALLOWED:
            return reply.verdict
        return internet.requests[-1].headers["authorization"]

    def bind(**source):
        assert net.put_secret("KEPT", source=source, hosts=["allowed.test"]).ok()["source"]
        rules = [header_rule(secret="KEPT", destination={"path_prefix": "/private"})]
        guest.allow("allowed.test", "other.test", network_credential_rules=rules)
        return arriving

    yield bind
    net.delete_secret("KEPT").close()


def is_stored(net, value):
    files = [*net.state.glob("space.db*"), net.log]
    return any(stem(value).encode() in path.read_bytes() for path in files)


def test_a_file_is_read_again_when_it_changes(refer, net):
    first, second, file = dummy_value(), dummy_value(), net.folder / "token"
    file.write_text(f"{first}\n")
    arriving = refer(name="files", path="token")
    assert arriving() == first
    file.write_text(second)
    eventually(lambda: arriving() == second)
    file.unlink()
    eventually(lambda: arriving() == UNAVAILABLE)
    assert not is_stored(net, first)


def test_a_placeholder_works_for_a_secret_from_a_source(holder, internet, net):
    @internet.route("/")
    async def echo(request):
        await request.respond(request.headers["x-api-key"].encode())

    (net.folder / "placed").write_text(value := dummy_value())
    net.put_secret(source={"name": "files", "path": "placed"}, hosts=["allowed.test"]).ok()
    holder.allow("allowed.test")
    reply = holder.get("allowed.test", headers={"X-API-Key": holder.placeholder})
    assert (internet.requests[0].headers["x-api-key"], reply.body) == (value, b"*" * len(value))


def test_a_file_cannot_add_a_header(refer, internet, net):
    (net.folder / "lines").write_text("12345678\r\nX-Smuggled: 1")
    assert refer(name="files", path="lines")() == UNAVAILABLE
    assert internet.served() == []


BAD_REFERENCES = {
    "unknown_source": {"name": "missing", "path": "token"},
    "parent": {"name": "files", "path": "../root.key"},
    "absolute": {"name": "files", "path": "/token"},
    "no_path": {"name": "files"},
    "field_of_a_file": {"name": "files", "path": "token", "field": "value"},
    "own_folder": {"name": "files", "path": "token", "folder": "/srv"},
    "other_organisation": {"name": "theirs", "path": "token"},
}


@pytest.mark.parametrize("source", BAD_REFERENCES.values(), ids=BAD_REFERENCES)
def test_a_caller_names_no_place_of_its_own(net, source):
    net.put_secret("BAD", source=source, hosts=["allowed.test"]).error(422)
    net.client.get("/v1/secrets/BAD").error(404)


def test_a_source_limits_the_hosts_of_its_secrets(net):
    source = {"name": "files", "path": "token"}
    assert net.put_secret("BAD", source=source, hosts=["other.test"]).status in (403, 422)
    net.client.get("/v1/secrets/BAD").error(404)


class TestVault:
    @pytest.fixture(scope="class")
    @staticmethod
    def vault(net, running_internet):
        directory = running_internet.directory / "vault"
        directory.mkdir(mode=0o755)
        made = Vault(directory, running_internet.authority)
        table = f"""
[secret_sources.{{}}]
org = "default"
hosts = ["allowed.test"]
vault = "{made.url}"
mount = "kv"
token_file = "{made.token_file}"
refresh = "{{}}"
"""
        try:
            made.set_up()
            with net.configured(tables=table.format("vault", "1s") + table.format("hourly", "1h")):
                yield made
        finally:
            made.stop()

    def test_a_value_is_fetched_only_when_needed(self, vault, refer, guest, net):
        vault.write("ci/lazy", value=(value := dummy_value()))
        arriving = refer(name="hourly", path="ci/lazy")
        assert guest.get("other.test").verdict == guest.get("allowed.test").verdict == ALLOWED
        assert vault.reads("ci/lazy") == 0
        assert [arriving(), arriving()] == [value] * 2
        assert vault.reads("ci/lazy") == 1
        assert not is_stored(net, value)

    def test_a_new_version_is_picked_up(self, vault, refer):
        vault.write("ci/rotated", token=(first := dummy_value()), value="not this one")
        arriving = refer(name="vault", path="ci/rotated", field="token")
        assert arriving() == first
        vault.write("ci/rotated", token=(second := dummy_value()))
        eventually(lambda: arriving() == second)

    def test_a_new_token_is_picked_up(self, vault, refer):
        vault.write("ci/renewed", value=(value := dummy_value()))
        vault.renew_token()
        assert refer(name="vault", path="ci/renewed")() == value

    @pytest.mark.parametrize(
        "source",
        [{"path": "ci/missing"}, {"path": "ci/there", "field": "missing"}, {"path": "closed"}],
        ids=["no_secret", "no_field", "no_permission"],
    )
    def test_what_vault_does_not_give_is_a_503(self, vault, refer, internet, source):
        for path in ("ci/there", "closed"):
            vault.write(path, value=dummy_value())
        assert refer(name="vault", **source)() == UNAVAILABLE
        assert internet.served() == []

    @pytest.mark.parametrize("path", ["../../sys/mounts", "ci/a?version=1", "ci/%2e%2e/a"])
    def test_a_path_stays_inside_the_mount(self, vault, net, path):
        source = {"name": "vault", "path": path}
        net.put_secret("BAD", source=source, hosts=["allowed.test"]).error(422)

    def test_a_sealed_or_stopped_vault_fails_only_what_needs_it(self, vault, refer, guest):
        """It comes last, as Vault stays stopped."""
        vault.write("ci/outage", value=(value := dummy_value()))
        arriving = refer(name="vault", path="ci/outage")
        assert arriving() == value
        vault.post("sys/seal")
        eventually(lambda: arriving() == UNAVAILABLE)
        vault.unseal()
        eventually(lambda: arriving() == value)
        vault.stop()
        eventually(lambda: arriving() == UNAVAILABLE)
        assert guest.get("allowed.test").verdict == ALLOWED
        assert guest.log(rule="secret", status=503)
