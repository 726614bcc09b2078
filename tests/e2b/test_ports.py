import pytest
from e2b import Sandbox
from support import PORT, Create, serve_mirror, visit


@pytest.mark.smoke
def test_a_port_is_public_by_default(sandbox: Sandbox) -> None:
    closed = visit(sandbox)
    assert (closed.status_code, "port is not open" in closed.json()["message"]) == (502, True)
    serve_mirror(sandbox)
    assert f"host: {sandbox.get_host(PORT)}\r\n" in visit(sandbox).text.lower()


def test_a_private_port_needs_its_own_token(create: Create) -> None:
    network = {"allow_public_traffic": False, "mask_request_host": "inner.test:${PORT}"}
    sandbox, neighbour = create(network=network), create(network=network)
    serve_mirror(sandbox)
    for token in (None, "guess", neighbour.traffic_access_token):
        assert visit(sandbox, token=token).status_code == 403

    head = visit(sandbox, token=sandbox.traffic_access_token).text.lower()
    assert f"\r\nhost: inner.test:{PORT}\r\n" in head
    assert f"\r\nx-forwarded-host: {sandbox.get_host(PORT)}\r\n" in head

    sandbox.kill()
    gone = visit(sandbox, token=sandbox.traffic_access_token)
    assert (gone.status_code, gone.json()["message"]) == (502, "The sandbox was not found")
