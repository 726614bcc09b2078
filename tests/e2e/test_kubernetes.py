"""The Helm chart: against a real API server, and with --full on a real node."""

import json
import re
import shutil
import tomllib
from contextlib import closing

import pytest
from harness.client import Client, Sandbox
from harness.cluster import PORT
from harness.daemons import CLEAN_ENV, run
from harness.hosts import HERE
from harness.kubernetes import CHART, CONTAINERD, IMAGE, ApiServer, Node
from harness.programs import Counter, marks, set_marks
from harness.server import SPACE, eventually, space
from harness.tools import require

EVERYTHING = {
    "bucket": "s3://sandboxes/production",
    "databaseUrl": "postgresql://space@db.test/space",
    "image": {"repository": "registry.test/space", "tag": "2", "pullSecrets": ["registry"]},
    "secrets": {"tls": "certificate"},
    "pools": {"base": 16, "memoryMiB": 8192},
    "config": {
        "limits": {"memory_mib": 2_000_000},
        "vm": {"substitute_runtime": True},
        "egress": {
            "profiles": {"sites": {"allow": ["*.allowed.test"]}},
            "extra_private": ["203.0.113.0/24"],
        },
    },
    "env": [{"name": "AWS_CA_BUNDLE", "value": "/etc/roots/ca.pem"}],
    "volumes": [{"name": "roots", "configMap": {"name": "roots"}}],
    "volumeMounts": [{"name": "roots", "mountPath": "/etc/roots"}],
    "serviceAccount": {"annotations": {"cloud.test/role": "space"}},
    "service": {"port": 443},
    "api": {"replicas": 3, "podAnnotations": {"a": "b"}, "priorityClassName": "high"},
    "worker": {"tolerations": [{"key": "sandboxes", "operator": "Exists"}]},
    "networkPolicy": {
        "clients": [{"namespaceSelector": {"matchLabels": {"team": "agents"}}}],
        "monitors": [{"namespaceSelector": {"matchLabels": {"team": "metrics"}}}],
    },
}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with closing(ApiServer(tmp_path_factory.mktemp("kubernetes"), "127.0.0.1")) as made:
        yield made.start()


def install(api, values, *options):
    file = api.write("values.json", values)
    api.helm("upgrade", "--install", "space", CHART, "--values", file, *options)


def installed(api):
    kinds = "configmaps,daemonsets,deployments,networkpolicies,pdb,serviceaccounts,services"
    found = api.get(kinds, "--selector=app.kubernetes.io/instance=space")["items"]
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in found}


def test_the_chart_is_installed_upgraded_and_removed(api):
    api.helm("lint", "--strict", CHART, "--set=bucket=s3://sandboxes")
    install(api, {"bucket": "s3://sandboxes"})
    before = installed(api)
    assert sorted(before) == [
        "ConfigMap/space",
        "DaemonSet/space-worker",
        "Deployment/space-api",
        "NetworkPolicy/space-api",
        "NetworkPolicy/space-worker",
        "PodDisruptionBudget/space-api",
        "Service/space",
        "ServiceAccount/space",
    ]

    install(api, EVERYTHING)
    after = installed(api)
    config = tomllib.loads(after["ConfigMap/space"]["data"]["config.toml"])
    assert (config["pool"], config["e2b"]) == ({"size": 16, "memory_mib": 8192}, {"port": 443})
    assert config["egress"]["extra_private"].pop() == "10.90.0.0/24", "the cluster's Services"
    assert EVERYTHING["config"].items() <= config.items()
    pods = {}
    for name in ("Deployment/space-api", "DaemonSet/space-worker"):
        old, pods[name] = (each[name]["spec"]["template"] for each in (before, after))
        checksums = {
            each["metadata"]["annotations"]["checksum/config"] for each in (old, pods[name])
        }
        assert len(checksums) == 2, "a new config must replace the pods"

    def selected(labels):
        held = {name: pod["metadata"]["labels"].items() for name, pod in pods.items()}
        return [name.partition("-")[2] for name in held if labels.items() <= held[name]]

    spec = {name: each.get("spec") for name, each in after.items()}
    assert selected(spec["Service/space"]["selector"]) == ["api"]
    assert selected(spec["PodDisruptionBudget/space-api"]["selector"]["matchLabels"]) == ["api"]
    policy = spec["NetworkPolicy/space-worker"]
    assert selected(policy["podSelector"]["matchLabels"]) == ["worker"]
    members, *monitors = policy["ingress"][0]["from"]
    assert selected(members["podSelector"]["matchLabels"]) == ["api", "worker"]
    assert monitors == EVERYTHING["networkPolicy"]["monitors"]

    api.helm("uninstall", "space")
    assert installed(api) == {}


def test_only_workers_need_privileges(api):
    api.kubectl("create", "namespace", "strict")
    api.kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
    install(api, {"bucket": "s3://sandboxes"}, "--namespace=strict")

    def admit(name):
        template = api.get(name, "--namespace=strict")["spec"]["template"]
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "a"},
            "spec": template["spec"],
        }
        create = ["create", "--namespace=strict", "--dry-run=server", "--filename=-"]
        return api.kubectl(*create, input=json.dumps(pod))

    assert "created" in admit("deployment/space-api")
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        admit("daemonset/space-worker")


def test_a_worker_has_autoscalers_keep_its_node_and_can_change_no_more(api, tmp_path):
    api.kubectl("create", "namespace", "kept")
    install(api, {"bucket": "s3://sandboxes"}, "--namespace=kept")
    metadata = {"name": "a", "labels": {"space/worker": "true"}, "annotations": {"other": "1"}}
    node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata}
    api.kubectl("create", "--filename=-", input=json.dumps(node))
    pod = api.get("daemonset/space-worker", "--namespace=kept")["spec"]["template"]["spec"]
    token = api.kubectl("create", "token", pod["serviceAccountName"], "--namespace=kept").strip()

    def is_refused(patch):
        try:
            api.kubectl(
                "patch", "node/a", "--dry-run=server", f"--patch={json.dumps(patch)}", *as_worker
            )
        except AssertionError as error:
            return "may only tell autoscalers" in str(error)
        return False

    # kubectl reads a node before it patches it, which the workers' role does not allow.
    api.kubectl("create", "clusterrole", "reader", "--verb=get", "--resource=nodes")
    api.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--group=readers")
    as_worker = [
        f"--as=system:serviceaccount:kept:{pod['serviceAccountName']}",
        "--as-group=readers",
    ]
    eventually(lambda: is_refused({"spec": {"unschedulable": True}}))
    for change in ({"labels": {"b": "c"}}, *({"annotations": {"other": to}} for to in ("2", None))):
        assert is_refused({"metadata": change})

    (tmp_path / "token").write_text(token)
    shutil.copy(api.authority.root, tmp_path / "ca.crt")
    [keeper] = pod["initContainers"]
    for _ in range(2):
        run(*keeper["command"], cwd=tmp_path, env=CLEAN_ENV | api.variables | {"NODE_NAME": "a"})
    assert api.get("node/a")["metadata"]["annotations"] == {
        "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true",
        "karpenter.sh/do-not-disrupt": "true",
        "other": "1",
    }
    assert "kubernetes-token" not in str(pod["containers"])


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({}, "set bucket"),
        ({**EVERYTHING, "databaseUrl": "postgresql://a:b@db.test/c"}, "no password"),
        ({"bucket": "s3://a", "config": {"tls": {"required": True}}}, "needs secrets.tls"),
    ],
)
def test_values_that_cannot_work_are_refused(api, values, complaint):
    with pytest.raises(AssertionError, match=complaint):
        install(api, values)


def test_space_reads_the_config_that_the_chart_writes(api, tmp_path):
    # It gets as far as looking for its secrets.
    values = {**EVERYTHING, "config": {**EVERYTHING["config"]}}
    values["config"]["cluster"] = {"secrets_dir": str(tmp_path)}
    api.kubectl("create", "namespace", "config")
    install(api, values, "--namespace=config")
    text = api.get("configmap/space", "--namespace=config")["data"]["config.toml"]
    (config := tmp_path / "config.toml").write_text(text)
    result = space("serve", "--role", "api", "--config", config, timeout=120)
    assert re.search(rf"{tmp_path}/\S+ is missing", result.stderr.decode()), result.stderr


@pytest.fixture
def node(site, tmp_path_factory):
    require(IMAGE, "The container image", "scripts/image")
    require(CONTAINERD, "containerd", "scripts/test --full")
    directory = tmp_path_factory.mktemp("node")
    with closing(ApiServer(directory, HERE)) as api, closing(Node(api, site.switch)) as made:
        api.start()
        try:
            yield made.start()
        finally:
            print(made.logs())
    shutil.rmtree(directory)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_sandbox_runs_on_a_real_node_and_outlasts_an_upgrade(node, site, tmp_path):
    api, postgres = node.api, site.postgres
    run(SPACE, "cluster", "init", secrets := tmp_path / "secrets")
    api.kubectl("create", "secret", "generic", "space-cluster", f"--from-file={secrets}")
    variables = site.s3.variables | {"PGPASSWORD": postgres.password}
    literals = [f"--from-literal={name}={value}" for name, value in variables.items()]
    api.kubectl("create", "secret", "generic", "space-stores", *literals)
    api.kubectl("label", "node", node.NAME, "space/worker=true")
    small = {"resources": {"requests": {"cpu": "100m"}}}
    values = {
        "bucket": site.s3.new_bucket(),
        "databaseUrl": postgres.new_database().replace(f":{postgres.password}", ""),
        "env": [{"name": name, "value": value} for name, value in api.variables.items()],
        "api": small,
        "worker": {**small, "hostPath": str(node.directory / "workers")},
    }

    def deploy(pool):
        """A client for each replica that the Service sends requests to."""
        install(api, values | {"pools": {"base": pool, "memoryMiB": 0}})
        for name in ("daemonset/space-worker", "deployment/space-api"):
            api.kubectl("rollout", "status", name, "--timeout=600s")

        def addresses():
            slices = api.get("endpointslices", "--selector=kubernetes.io/service-name=space")
            ends = [end for each in slices["items"] for end in each["endpoints"] or []]
            ready = [end["addresses"][0] for end in ends if end["conditions"]["ready"]]
            return len(ready) == len(ends) == 2 and ready

        key = (secrets / "api-key").read_text().strip()
        return [Client(f"http://{each}:{PORT}", key) for each in eventually(addresses)]

    first, second = deploy(pool=1)
    eventually(lambda: first.get("/v1/host").json.get("pool", {}).get("ready"), timeout=600)
    assert "karpenter.sh/do-not-disrupt" in api.get("node", node.NAME)["metadata"]["annotations"]
    box = first.create()
    assert Sandbox(second, box.id).python("print(6 * 7)") == "42"
    counter = Counter(box)
    counter.bump()
    written = set_marks(box)
    old_vmms = node.vmms()
    assert old_vmms

    box.client, _ = deploy(pool=0)

    assert counter.bump() == 2 and marks(box) == written
    assert box.client.get("/v1/host").ok()["pool"]["size"] == 0
    assert node.vmms().isdisjoint(old_vmms)
    api.helm("uninstall", "space")
    eventually(lambda: not api.get("pods")["items"] and not node.vmms(), timeout=300)
