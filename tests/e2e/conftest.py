import os
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.builds import BuildServer  # noqa: E402
from harness.client import WAIT  # noqa: E402
from harness.cluster import Cluster, Site  # noqa: E402
from harness.git_server import serve_repository  # noqa: E402
from harness.hosts import HERE, Switch  # noqa: E402
from harness.internet import Internet  # noqa: E402
from harness.network import SECRET, NetworkServer  # noqa: E402
from harness.registry import PasswordRegistry, Registry, TokenRegistry  # noqa: E402
from harness.server import Server  # noqa: E402
from harness.storage import HostDisk  # noqa: E402
from harness.stores import running_stores  # noqa: E402

# The shared server's config. test_vmm_contract.py covers the other runtimes.
SHARED = '[vm]\nruntime = "qemu"\n[limits]\nmemory_mib = 100000\n[pool]\nsize = 1\n'


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "slow" in item.keywords and not config.getoption("--full"):
            item.add_marker(pytest.mark.skip(reason="slow: run with --full"))


def pytest_sessionstart():
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    if routes and "SPACE_TEST_NESTED" not in os.environ:  # Its tap leads nowhere.
        pytest.exit("these tests need a network namespace of their own: run scripts/e2e", 2)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for the tests that neither configure nor kill it."""
    shared = Server(tmp_path_factory.mktemp("server"), SHARED).start()
    shared.await_full_pool()
    yield shared
    shared.remove()


@pytest.fixture
def client(server):
    yield server.client
    server.client.delete_all()


@pytest.fixture
def box(client):
    return client.create()


@pytest.fixture
def cli(client, server):
    def run(*arguments, code=0, **options):
        result = server.cli(*arguments, **options)
        assert result.returncode == code, result.stderr
        return result.stderr.decode() if code else result.stdout.decode().strip()

    return run


@pytest.fixture
def own_server(server, tmp_path_factory):
    """Starts a server for this test alone, with no pool unless its config has one."""
    made = []

    def start(config=""):
        if "[vm]" not in config:
            config += "\n[vm]"
        config = config.replace("[vm]", '[vm]\nruntime = "qemu"')
        if "[pool]" not in config:
            config += "\n[pool]\nsize = 0\n"
        made.append(Server(tmp_path_factory.mktemp("own"), config, server.state / "snapshots"))
        return made[-1].start()

    yield start
    for each in made:
        each.remove()


@pytest.fixture
def exposed_server(server, tmp_path):
    """A server whose `disk` can be filled, and can lose its power."""
    with closing(HostDisk(tmp_path)) as disk:
        config = '[vm]\nruntime = "qemu"\n[limits]\nmemory_mib = 100000\n[pool]\nsize = 0'
        made = Server(disk.path / "data", config, server.state / "snapshots")
        made.disk = disk
        disk.flush()
        yield made.start()
        print(made.log.read_text()[-5000:])
        made.remove()


@pytest.fixture(scope="session")
def running_internet():
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)  # A server without root reads the certificate in it.
        made = Internet(Path(name))
        yield made
        made.close()


@pytest.fixture
def internet(running_internet):
    running_internet.forget()
    return running_internet


@pytest.fixture(scope="session")
def net(server, running_internet, tmp_path_factory):
    """One server for the tests that need `internet`. They leave it running, as they found it."""
    made = NetworkServer(
        tmp_path_factory.mktemp("net"), running_internet, server.state / "snapshots"
    )
    yield made.start()
    made.remove()


@pytest.fixture(scope="session")
def running_guest(net):
    made = net.guest()
    yield made
    made.detach()


@pytest.fixture
def guest(running_guest, internet):
    """A sandbox with no network yet. The tests share it."""
    running_guest.reset()
    internet.forget()
    return running_guest


@pytest.fixture(scope="session")
def running_holder(net):
    net.renew_secret()
    made = net.guest(secrets=[{"name": SECRET}])
    made.placeholder = made.call("os.getenv", SECRET)
    yield made
    made.detach()


@pytest.fixture
def holder(running_holder, internet, net):
    """Like `guest`, with the `placeholder` of a secret, which has a new `value` for each test."""
    running_holder.reset()
    running_holder.value = net.renew_secret()
    internet.forget()
    return running_holder


@pytest.fixture
def new_guest(net, internet):
    """Makes a sandbox for this test alone."""
    made = []

    def create(**fields):
        made.append(net.guest(**fields))
        return made[-1]

    yield create
    for each in made:
        each.detach()
        net.client.request("DELETE", each.box.path, headers=WAIT).close()


@pytest.fixture
def repository(internet, tmp_path):
    return serve_repository(internet, tmp_path)


@pytest.fixture(scope="session")
def registry(running_internet, tmp_path_factory):
    with closing(Registry(running_internet, tmp_path_factory.mktemp("registry"))) as made:
        yield made


@pytest.fixture(scope="session")
def password_registry(running_internet, tmp_path_factory):
    with closing(PasswordRegistry(running_internet, tmp_path_factory.mktemp("registry"))) as made:
        yield made


@pytest.fixture
def token_registry(internet, tmp_path_factory):
    with closing(TokenRegistry(internet, tmp_path_factory.mktemp("registry"))) as made:
        internet.route("/token")(made.issue)
        yield made


@pytest.fixture(scope="module")
def running_builder(server, running_internet, tmp_path_factory):
    running_internet.forget()
    snapshots = server.state / "snapshots"
    made = BuildServer(tmp_path_factory.mktemp("builds"), running_internet, snapshots)
    yield made.start()
    made.remove()


@pytest.fixture
def builder(running_builder, internet):
    """A server that can reach the registries. Its templates last until the end of the file."""
    yield running_builder
    running_builder.logins.unlink(missing_ok=True)
    running_builder.client.delete_all()


@pytest.fixture(scope="session")
def site():
    """A network switch, with PostgreSQL and S3 on it. Tests must leave both running."""
    with closing(Switch()) as switch, running_stores(HERE) as stores:
        yield Site(switch, *stores)


@pytest.fixture
def own_cluster(site, tmp_path_factory):
    """Starts a cluster for this test alone. It takes Cluster's options."""
    made = []

    def start(**options):
        made.append(Cluster(site, tmp_path_factory.mktemp("cluster"), **options))
        return made[-1].start()

    yield start
    for each in made:
        print(each.logs())
        each.close()


@pytest.fixture(scope="session")
def running_cluster(site, server, running_internet, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    with closing(Cluster(site, directory, like=server.state, internet=running_internet)) as made:
        yield made


@pytest.fixture
def cluster(running_cluster, internet):
    """Two replicas and two workers, which the tests share. It mends what the last test broke."""
    yield running_cluster.start()
    print(running_cluster.logs())
    running_cluster.mend().client.delete_all()
