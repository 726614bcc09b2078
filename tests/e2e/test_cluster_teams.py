"""What teams rely on holds across replicas and workers."""

import time

import pytest
from harness.client import WAIT
from harness.server import eventually, in_parallel
from harness.tenancy import new_key, new_org, walk


def test_keys_quotas_and_the_audit_log_are_the_clusters(cluster):
    team = new_org(cluster.client, running=1)
    try:
        replies = in_parallel(
            6, lambda _: team.post("/v1/sandboxes", {"template": "base"}, headers=WAIT)
        )
        assert sorted(each.status for each in replies) == [202] + [429] * 5

        def creates():
            entries = team.get("/v1/audit-log").ok()["data"]
            return [each for each in entries if each["route"] == "POST /v1/sandboxes"]

        eventually(lambda: len(creates()) == 6)
        ids = {each.headers["X-Request-Id"] for each in replies}
        assert {each["request_id"] for each in creates()} == ids

        revoked = new_key(team, "revoked")
        assert {revoked.get("/v1/secrets").status for _ in range(8)} == {200}
        team.request("DELETE", "/v1/api-keys/revoked").ok()
        eventually(lambda: {revoked.get("/v1/secrets").status for _ in range(8)} == {401})
    finally:
        team.delete_all()


def test_metrics_need_their_token(cluster):
    for each in cluster.members:
        assert each.probe("/metrics")[0] == 200
        assert {each.probe("/metrics", token)[0] for token in ("", cluster.key)} == {401}


def test_a_rate_limit_is_the_clusters(cluster):
    def statuses():
        team = new_org(cluster.client, requests_per_minute=10)
        minute = time.time() // 60
        found = [team.get("/v1/secrets").status for _ in range(40)]
        return time.time() // 60 == minute and found

    assert 10 <= eventually(statuses).count(200) <= 10 + len(cluster.workers)


@pytest.mark.slow
def test_no_route_crosses_organisations_through_a_replica(cluster):
    walk(cluster.client)
