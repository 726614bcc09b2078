"""Probes, metrics, JSON logs and stopping."""

import json
import re
import socket
from contextlib import closing
from pathlib import Path

from harness.server import eventually
from harness.tenancy import e2b, new_org, send

DOCS = Path(__file__).parents[2] / "docs/reference/operations.md"


def scrape(client, headers=None):
    status, text = send(client, "GET", "/metrics", headers=headers)
    assert status == 200, text
    samples = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}


def refuses_connections(address):
    with closing(socket.socket()) as probe:
        return probe.connect_ex(address) != 0


def test_metrics_count_requests_and_sandboxes_and_name_nothing_of_anyones(client):
    assert [send(client, "GET", path) for path in ("/livez", "/readyz")] == [(200, "ok\n")] * 2
    team = new_org(client, "unnamed")
    before = scrape(client)
    box = team.create()
    team.get("/v1/sandboxes/unnamed").error(404)
    team.get("/v1/unnamed").error(404)
    after = scrape(client)

    def grown(name):
        return after[name] - before.get(name, 0)

    assert grown('space_http_requests_total{route="POST /v1/sandboxes",status="202"}') == 1
    assert grown('space_http_requests_total{route="GET /v1/sandboxes/{id}",status="404"}') == 1
    assert grown('space_http_requests_total{route="other",status="404"}') == 1
    assert grown('space_http_response_seconds_sum{route="POST /v1/sandboxes"}') > 0
    assert (grown("space_sandboxes"), grown("space_sandboxes_awake")) == (1, 1)
    assert grown("space_guest_memory_bytes") == box.get().ok()["resources"]["memory_mib"] << 20
    assert not [name for name in after if "unnamed" in name or box.id in name]
    names = {re.sub(r"(_bucket|_sum|_count)?\{.*", "", name) for name in after}
    assert names <= set(re.findall(r"`(\w+)`", DOCS.read_text()))

    # A sandbox's own /metrics is still its own.
    short = box.id.removeprefix("sbx_").replace("-", "")
    token = e2b(team, "GET", f"/sandboxes/{short}")["envdAccessToken"]
    assert "cpu_count" in send(team, "GET", "/metrics", headers={"X-Access-Token": token})[1]
    box.delete()


def test_json_logs_have_request_ids_and_metrics_can_need_a_token(own_server, tmp_path):
    (tmp_path / "token").write_text("scraper\r\n", encoding="utf-8-sig")
    server = own_server(f'log.format = "json"\nmetrics.token_file = "{tmp_path}/token"\n')
    client = server.client
    for headers in ({}, {"Authorization": f"Bearer {client.key}"}):
        assert send(client, "GET", "/metrics", headers=headers)[0] == 401
    assert scrape(client, {"Authorization": "Bearer scraper"})["space_sandboxes"] == 0

    odd = 'a "quoted" \\ id'
    client.request("GET", "/v1/secrets/x%0Ay", headers={"X-Request-Id": odd}).error(404)
    given = client.get("/v1/secrets", token="in-the-query").headers["X-Request-Id"]
    send(client, "GET", "/v2/sandboxes", headers={"X-API-Key": "wrong", "X-Request-Id": "third"})

    text = server.log.read_text()
    lines = [json.loads(line) for line in text.splitlines() if not line.startswith("space: ")]
    assert all({"time", "level", "message"} <= set(line) for line in lines)
    assert any(line["message"].startswith("listening on") for line in lines)
    requests = {line["request_id"]: line for line in lines if line["message"] == "request"}
    first = requests[odd]
    assert (first["route"], first["subject"]) == ("GET /v1/secrets/{name}", "x\\ny")
    assert (first["status"], first["key"], first["client"]) == (404, "local", "127.0.0.1")
    assert (requests[given]["status"], requests["third"]["status"]) == (400, 401)
    assert "org" not in requests["third"]
    assert not [each for each in (client.key, "in-the-query", "scraper", '"probe"') if each in text]


def test_a_stopping_server_finishes_the_requests_that_it_has_begun(own_server):
    server = own_server('limits.stop_grace = "5m"\nlimits.client_timeout = "5m"\n')
    client = server.client
    body = json.dumps({"name": "in-time"}).encode()
    head = (
        f"POST /v1/orgs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {client.key}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with socket.create_connection(client.address) as slow:
        with socket.create_connection(client.address) as kept:
            slow.sendall(head.encode())
            eventually(lambda: scrape(client)["space_http_requests_open"] == 2)
            server.process.terminate()
            eventually(lambda: refuses_connections(client.address))
            kept.sendall(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert kept.recv(4096).startswith(b"HTTP/1.1 503")
        assert server.process.poll() is None
        slow.sendall(body)
        assert slow.recv(4096).startswith(b"HTTP/1.1 201")
    assert server.process.wait() == 0
    server.start().client.get("/v1/orgs/in-time").ok()
