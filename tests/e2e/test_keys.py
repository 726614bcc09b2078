"""Snapshots are readable only with their organisation's own key."""

import base64
import os
import stat
import time

import pytest
from harness.programs import marks, set_marks
from harness.server import eventually
from harness.storage import chunks, files_with, stored_bytes
from harness.vault import Standby, Vault

KEY = "/v1/encryption-key"


class FileKey:
    provider = "file"

    def __init__(self, directory):
        self.path = directory / "customer.key"
        self.lines = []
        self.rotate()
        self.config = f'[keys.default]\nfile = "{self.path}"\n'

    def revoke(self):
        self.path.unlink()

    def restore(self):
        self.path.touch(0o600)
        self.path.write_bytes(b"".join(self.lines))

    def rotate(self):
        self.lines.insert(0, base64.encodebytes(os.urandom(32)))
        self.restore()

    def retire_the_old(self):
        del self.lines[1:]
        self.restore()


class VaultKey:
    provider = "vault"

    def __init__(self, vault, internet):
        self.vault = vault
        self.name = f"key-{os.urandom(4).hex()}"
        vault.post(f"transit/keys/{self.name}")
        self.restore()
        self.config = f"""{internet.config()}
[keys.default]
vault = "{vault.url}"
token_file = "{vault.token_file}"
name = "{self.name}"
"""

    def grant(self, capability):
        rule = f'path "transit/+/{self.name}" {{ capabilities = ["{capability}"] }}'
        self.vault.post("sys/policy/reader", policy=rule)

    def revoke(self):
        self.grant("deny")

    def restore(self):
        self.grant("update")

    def rotate(self):
        self.vault.post(f"transit/keys/{self.name}/rotate")

    def retire_the_old(self):
        self.vault.post(f"transit/keys/{self.name}/config", min_decryption_version=2)


@pytest.fixture(scope="module")
def vault(running_internet, tmp_path_factory):
    made = Vault(tmp_path_factory.mktemp("vault"), running_internet.authority)
    try:
        made.set_up()
        made.post("sys/mounts/transit", type="transit")
        yield made
    finally:
        made.stop()


@pytest.fixture(params=["file", "vault"])
def key(request, tmp_path):
    if request.param == "file":
        return FileKey(tmp_path)
    return VaultKey(request.getfixturevalue("vault"), request.getfixturevalue("running_internet"))


def test_vault_is_reached_through_a_standby_and_in_a_namespace(own_server, vault, running_internet):
    """Only Vault's paid editions have namespaces, so it is the standby that looks for one."""
    key = VaultKey(vault, running_internet)
    with Standby(vault.url, running_internet.authority) as standby, Standby(vault.url) as plain:
        config = key.config.replace(vault.url, standby.url) + 'namespace = "admin/team"\n'
        client = own_server(config).client
        client.post(f"{KEY}:rewrap").ok()
        assert vault.requests("update", f"transit/decrypt/{key.name}") > 0
        assert set(standby.namespaces) == {"admin/team"}

        for active, complaint in ((plain.url, "would not be safe"), (standby.url, "answered 307")):
            standby.active = active
            assert complaint in str(client.post(f"{KEY}:rewrap").error(403))
        assert plain.namespaces == []


@pytest.mark.parametrize("use", ["key", "secrets"])
def test_an_idle_vault_token_is_renewed(own_server, vault, running_internet, use):
    source = f"""{running_internet.config()}
[secret_sources.vault]
org = "default"
hosts = ["allowed.test"]
vault = "{vault.url}"
token_file = "{vault.token_file}"
"""
    server = own_server(VaultKey(vault, running_internet).config if use == "key" else source)
    try:
        vault.renew_token(period="12s")
        time.sleep(14)
        token = vault.token_file.read_text().strip()
        assert vault.post("auth/token/lookup", token=token)["data"]["ttl"] > 0
        assert "cannot be extended" not in server.log.read_text()

        vault.renew_token(period="1h", explicit_max_ttl="10m")
        eventually(lambda: "cannot be extended" in server.log.read_text())
        assert token not in server.log.read_text()
    finally:
        vault.renew_token()


def contents(server):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in chunks(server)}


def test_revoking_the_key_refuses_access_until_it_is_restored(own_server, key):
    server = own_server(key.config)
    client = server.client
    described = client.get(KEY).ok()
    assert (described["provider"], described["state"]) == (key.provider, "unused")
    box, running, paused = (client.create() for _ in range(3))
    written = set_marks(box)
    checkpoint = box.checkpoint()
    box.do("suspend")
    paused.do("pause")
    assert client.get(KEY).ok()["state"] == "available"

    key.revoke()

    described = client.get(KEY).ok()
    assert described["state"] == "unavailable" and described["message"]
    for sandbox, verb in [
        (box, "wake"), (box, "fork"), (paused, "wake"),
        (running, "suspend"), (running, "checkpoint"), (running, "fork"),
    ]:  # fmt: skip
        sandbox.fails(verb, "key_unavailable")
    box.fails("wake", "key_unavailable", boot_from_disk=True)
    box.fails("rollback", "key_unavailable", snapshot_name=checkpoint)
    restore = client.post("/v1/sandboxes", {"snapshot": checkpoint})
    for refused in (restore, box.fetch("mark"), client.post(f"{KEY}:rewrap")):
        assert refused.error(403)["details"]["reason"] == "key_unavailable"
    assert (box.state, paused.state, running.out(["echo", "on"])) == ("suspended", "paused", "on")

    key.restore()
    assert (marks(box), paused.do("wake")["state"]) == (written, "running")

    key.revoke()
    client.delete_all()
    eventually(lambda: not chunks(server))


def test_a_key_rotates_without_rewriting_data(own_server, key):
    server = own_server(key.config)
    box = server.client.create()
    written = set_marks(box)
    box.do("suspend")
    stored, old = contents(server), server.client.get(KEY).ok()["wrapped_by"]
    key.rotate()
    assert server.client.get(KEY).ok()["state"] == "available"
    new = server.client.post(f"{KEY}:rewrap").ok()["wrapped_by"]
    assert new != old and new.startswith(f"{key.provider}:")
    key.retire_the_old()
    assert contents(server) == stored
    server.kill()
    server.start()
    assert marks(box) == written


def test_an_organisation_moves_from_the_default_key_to_its_own(own_server, key):
    server = own_server()
    box = server.client.create()
    written = set_marks(box)
    box.do("suspend")
    [default] = server.state.glob("keys/*.key")
    assert stat.S_IMODE(default.stat().st_mode) == 0o600
    away = default.rename(server.directory / "away")
    box.fails("wake", "key_unavailable")
    assert not default.exists()  # A new one would hide the loss.
    away.rename(default)

    server.reconfigure(lambda config: config + key.config)
    assert server.client.post(f"{KEY}:rewrap").ok()["wrapped_by"].startswith(f"{key.provider}:")
    assert not default.exists()
    assert marks(box) == written


def test_no_plaintext_of_a_suspended_sandbox_is_on_disk(own_server):
    server = own_server()
    box = server.client.create()
    # Compression leaves random bytes as they are, so only encryption can hide them.
    in_memory, on_disk = (data[8192:8224] for data in set_marks(box, 1 << 20))
    box.out(["sync"])
    assert [path.name for path in files_with(server, on_disk)] == ["disk"]
    box.checkpoint()
    box.fork(2)
    assert server.cli("suspend", *server.client.sandbox_ids()).returncode == 0
    assert files_with(server, in_memory, on_disk) == []


def test_organisations_share_no_chunks_and_no_keys(own_server):
    server = own_server()
    data, made = os.urandom(8 << 20), []
    for name in ("one", "two"):
        org, client = server.new_organisation(name)
        box = client.create()
        box.put("/dev/shm/same", data).ok()
        made.append((org, box, box.checkpoint()))
        box.do("suspend")
        assert stored_bytes(server, org) > len(data)
    (first_org, first, checkpoint), (second_org, second, _) = made
    names = [{path.name for path in chunks(server, org)} for org in (first_org, second_org)]
    assert not names[0] & names[1]
    second.client.post("/v1/sandboxes", {"snapshot": checkpoint}).error(404)
    second.post(":rollback", {"snapshot_name": checkpoint}).error(404)

    (server.state / f"keys/{first_org}.key").unlink()
    first.fails("wake", "key_unavailable")
    first.delete()
    eventually(lambda: not chunks(server, first_org))
    assert second.fetch("/dev/shm/same").body == data
    second.delete()
