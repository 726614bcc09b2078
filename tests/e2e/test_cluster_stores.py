"""The stores as they are deployed: behind a pooler and TLS, with a lent key, on Debian 13."""

import json
import shutil
import sys
from contextlib import closing

import pytest
from harness.cluster import Cluster
from harness.daemons import Daemon, run, succeeds
from harness.pooler import LOADER, Pooler, on_debian_13
from harness.programs import marks, set_marks
from harness.server import BIN, PROGRAMS, SPACE

AGENT = "127.0.0.1:8080"  # On the worker's own loopback.


@pytest.fixture
def pooler(site):
    with closing(Pooler(site.postgres)) as made:
        yield made.start()


def trusting_only(root, directory):
    """The start of a command for which that is the system's one root, linked as Debian does it."""
    certs, share = directory / "certs", directory / "share"
    for each in (certs, share):
        each.mkdir(mode=0o755)
    shutil.copy(root, share / "test.crt")
    (certs / "test.pem").symlink_to("/usr/share/ca-certificates/test.crt")
    run("openssl", "rehash", share)
    [hashed] = share.glob("*.0")
    (certs / hashed.name).symlink_to("test.pem")
    script = f"mount --bind {certs} /etc/ssl/certs; mount --bind {share} /usr/share/ca-certificates"
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]


def space_on_debian_13(directory):
    """The loader is then the running program, so the others must lie beside it."""
    for name in PROGRAMS[1:]:
        shutil.copy(BIN / name, directory)
    return on_debian_13(SPACE, shutil.copy(LOADER, directory))


def agent_beside(worker, s3, directory):
    """It lends the bucket's key, as EKS Pod Identity does."""
    lent = {"AccessKeyId": s3.key_id, "SecretAccessKey": s3.secret}
    (directory / "key").write_text(json.dumps(lent | {"Expiration": "2999-01-01T00:00:00Z"}))
    address, port = AGENT.split(":")
    serve = [sys.executable, "-m", "http.server", "--bind", address, port]
    probe = [*worker.host.enter, "curl", "--disable", "--noproxy", "*", "--head", AGENT]
    return Daemon(directory / "agent.log", [*worker.host.enter, *serve], lambda: succeeds(*probe))


def test_a_confined_worker_has_the_systems_roots_and_a_pods_identity(site, pooler, tmp_path):
    database = pooler.url_for(site.postgres.new_database())
    with closing(Cluster(site, tmp_path, database=database, replicas=1, workers=1)) as cluster:
        [worker] = cluster.workers
        at = worker.command.index(SPACE)
        worker.command[at : at + 1] = [
            *trusting_only(pooler.authority.root, tmp_path),
            *space_on_debian_13(tmp_path),
        ]
        (token := tmp_path / "token").write_text("dummy")
        worker.options["env"] = cluster.env | {
            "PGSSLMODE": "verify-full",
            "PGSSLROOTCERT": "system",
            "AWS_ACCESS_KEY_ID": "",
            "AWS_SECRET_ACCESS_KEY": "",
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"http://{AGENT}/key",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(token),
        }
        agent = agent_beside(worker, site.s3, tmp_path)
        try:
            agent.start()
            headers = {"Content-Type": "application/octet-stream"}
            cluster.start().client.post("/v1/build-uploads", data=b"context", headers=headers).ok()
        finally:
            agent.kill()
        assert cluster.objects()
        assert "GET /key" in agent.log.read_text()


def test_debian_13s_libcurl_lists_past_a_token_with_a_plus(own_cluster, site, tmp_path):
    """SeaweedFS checks signatures, and its continuation token is the page's last key."""
    cluster = own_cluster(replicas=1, workers=1)
    prefix = cluster.bucket.removeprefix(f"s3://{site.s3.BUCKET}")
    for key in ("a%2B[1-1001]", "last"):
        run(*site.s3.curl("PUT", f"{prefix}/{key}"), "--data", "x")
    place = tmp_path / "backups"
    command = ["backup", "create", place, "--config", cluster.config_file]
    run(*on_debian_13(SPACE), *command, env=cluster.env)
    assert (place / "blobs/last").read_text() == "x"


@pytest.mark.slow
def test_a_sandbox_moves_between_workers_through_a_pooler(own_cluster, server, site, pooler):
    cluster = own_cluster(like=server.state, database=pooler.url_for(site.postgres.new_database()))
    box = cluster.client.create()
    written = set_marks(box)
    box.checkpoint("before")
    set_marks(box)
    cluster.owner_of(box).drain()
    box.do("rollback", snapshot_name="before")
    assert marks(box) == written
    assert "already in use" not in pooler.log.read_text()
