"""A real Kubernetes: its API server, and on top of that a node which runs pods."""

import json
import os
import secrets
import signal
from contextlib import suppress
from pathlib import Path

from .certificates import Authority
from .daemons import CLEAN_ENV, Daemon, free_ports, run, succeeds, tail
from .hosts import Host
from .images import busybox
from .internet import RESOLVER, ip
from .server import eventually
from .tools import TOOLS, require

PROGRAMS = TOOLS / "kubernetes/bin"
CONTAINERD = TOOLS / "containerd/usr"
IMAGE = TOOLS / "space-image.tar"
CHART = Path(__file__).parents[3] / "deploy/chart"
PODS = "10.89.0.0/24"


class ApiServer:
    def __init__(self, directory, address):
        require(PROGRAMS / "helm", "Kubernetes, with etcd and Helm,")
        self.directory = directory
        self.authority = authority = Authority(directory)
        clients, peers = (f"http://127.0.0.1:{each}" for each in free_ports(2))
        [port] = free_ports(1, address)
        # What a pod would be given, if there were a kube-proxy.
        self.variables = {"KUBERNETES_SERVICE_HOST": address, "KUBERNETES_SERVICE_PORT": str(port)}
        token = secrets.token_hex(16)
        (directory / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        where = {
            "server": f"https://{address}:{port}",
            "certificate-authority": str(authority.root),
        }
        self.kubeconfig = self.write(
            "kubeconfig",
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "test", "cluster": where}],
                "users": [{"name": "test", "user": {"token": token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "current-context": "test",
            },
        )
        self.env = {name: each for name, each in CLEAN_ENV.items() if not name.startswith("XDG_")}
        self.env |= {"KUBECONFIG": str(self.kubeconfig), "HOME": str(directory)}
        etcd = [
            PROGRAMS / "etcd", "--data-dir=etcd", f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}", f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}",
        ]  # fmt: skip
        server = [
            PROGRAMS / "kube-apiserver", f"--etcd-servers={clients}", f"--bind-address={address}",
            f"--advertise-address={address}", f"--secure-port={port}",
            f"--tls-cert-file={authority.issue(address)}",
            f"--tls-private-key-file={authority.key}",
            f"--service-account-key-file={authority.public_key}",
            f"--service-account-signing-key-file={authority.key}",
            "--service-account-issuer=https://kubernetes.test", "--token-auth-file=tokens",
            "--authorization-mode=RBAC", "--service-cluster-ip-range=10.90.0.0/24",
            "--endpoint-reconciler-type=none", "--allow-privileged",
        ]  # fmt: skip
        self.daemons = [
            Daemon(directory / "etcd.log", etcd),
            Daemon(directory / "kube-apiserver.log", server, self.is_ready),
        ]

    def write(self, name, document):
        (path := self.directory / name).write_text(json.dumps(document))
        return path

    def is_ready(self):
        return succeeds(PROGRAMS / "kubectl", "get", "--raw=/readyz", env=self.env)

    def start(self):
        for each in self.daemons:
            each.start()
        return self

    def close(self):
        for each in reversed(self.daemons):
            each.kill()

    def kubectl(self, *arguments, **options):
        return run(PROGRAMS / "kubectl", *arguments, env=self.env, **options)

    def helm(self, *arguments):
        return run(PROGRAMS / "helm", *arguments, env=self.env)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))


class Node:
    """kubelet and containerd, with the scheduler and the controllers. There is no kube-proxy.

    It has a network, mounts, devices and cgroups of its own: see node.sh.
    """

    NAME = "node"

    def __init__(self, api, switch):
        self.api = api
        self.directory = api.directory
        self.host = Host(switch)
        self.cgroup = f"space-node-{secrets.token_hex(4)}"
        self.socket = self.directory / "containerd.sock"
        self.daemons = []
        self.init = None

    def spawn(self, name, command, is_ready=lambda: True):
        path = f"{CONTAINERD}/bin:{CONTAINERD}/sbin:{os.environ['PATH']}"
        env = self.api.env | {"PATH": path}
        self.daemons.append(Daemon(self.directory / f"{name}.log", command, is_ready, env=env))
        return self.daemons[-1].start()

    def inside(self, *command):
        spaces = ["--net", "--mount", "--pid", "--cgroup", "--uts", "--ipc"]
        # Entering a cgroup namespace does not move a process into its cgroup.
        join = 'for each in $0; do echo 0 >"$each"; done; exec "$@"'
        members = " ".join(str(each / "cgroup.procs") for each in self.homes)
        return ["sh", "-ec", join, members, "nsenter", f"--target={self.init}", *spaces, *command]

    def ctr(self, *arguments):
        return [CONTAINERD / "bin/ctr", "--address", self.socket, "-n", "k8s.io", *arguments]

    def start(self):
        self.start_namespaces()
        self.start_containerd()
        self.start_kubelet()
        common = [f"--kubeconfig={self.api.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        keys = [f"--service-account-private-key-file={self.api.authority.key}"]
        keys += [f"--root-ca-file={self.api.authority.root}"]
        keys += [f"--flex-volume-plugin-dir={self.directory}/volume-plugins"]
        self.spawn("kube-scheduler", [PROGRAMS / "kube-scheduler", *common])
        self.spawn("controllers", [PROGRAMS / "kube-controller-manager", *common, *keys])
        self.api.kubectl("wait", "--for=condition=Ready", f"node/{self.NAME}", "--timeout=300s")
        return self

    def start_namespaces(self):
        log = self.directory / "node.log"
        script = ["bash", Path(__file__).with_name("node.sh"), self.cgroup]
        outer = self.spawn(
            "node", [*self.host.enter, *script], lambda: "ready\n" in log.read_text()
        )
        pid = outer.process.pid
        self.init = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
        self.homes = [each for each in self.cgroups() if str(self.init) in self.members(each)]
        ip(f"route add {PODS} via {self.host.address}")

    def start_containerd(self):
        (self.directory / "cni").mkdir()
        addresses = {"type": "host-local", "subnet": PODS}
        bridge = {"type": "bridge", "bridge": "pods", "isDefaultGateway": True, "ipam": addresses}
        self.api.write(
            "cni/pods.conflist", {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
        )
        (config := self.directory / "containerd.toml").write_text(f"""
version = 2
root = "{self.directory}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
grpc.address = "{self.socket}"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
disable_apparmor = true
restrict_oom_score_adj = true
cni.bin_dir = "{CONTAINERD}/lib/cni"
cni.conf_dir = "{self.directory}/cni"
""")
        command = self.inside("containerd", "--config", config)
        self.spawn("containerd", command, lambda: succeeds(*self.ctr("version")))
        # As a pod's first process, it has to reap those that lose their parents.
        pause = ["/bin/sh", "-c", "trap exit TERM; while :; do sleep 3600 & wait; done"]
        archive = self.directory / "pause.tar"
        busybox().plus(Entrypoint=pause).write_docker_archive(archive, "localhost/pause:1")
        for each in (archive, IMAGE):
            run(*self.ctr("images", "import", each))

    def start_kubelet(self):
        (self.directory / "resolv.conf").write_text(f"nameserver {RESOLVER}\n")
        settings = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{self.socket}",
            "resolvConf": f"{self.directory}/resolv.conf",
            "podLogsDir": f"{self.directory}/pods",
            "volumePluginDir": f"{self.directory}/volume-plugins",
            "protectKernelDefaults": True,
            "makeIPTablesUtilChains": False,
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "100Mi"},
        }
        command = [PROGRAMS / "kubelet", f"--config={self.api.write('kubelet.json', settings)}"]
        command += [f"--kubeconfig={self.api.kubeconfig}", f"--node-ip={self.host.address}"]
        command += [f"--hostname-override={self.NAME}"]
        self.spawn("kubelet", self.inside(*command), lambda: self.api.get("nodes")["items"])

    def members(self, cgroup):
        with suppress(OSError):
            return (cgroup / "cgroup.procs").read_text().split()
        return []

    def vmms(self):
        found = set()
        for pid in {pid for cgroup in self.cgroups() for pid in self.members(cgroup)}:
            with suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text().startswith(("qemu", "firecracker")):
                    found.add(pid)
        return found

    def cgroups(self):
        """Children come before their parents."""
        everything = os.walk("/sys/fs/cgroup", topdown=False)
        return [Path(each) for each, _, _ in everything if self.cgroup in each]

    def logs(self):
        pods = self.directory.glob("pods/*/*/*.log")
        return "\n".join(map(tail, [*(each.log for each in self.daemons), *pods]))

    def close(self):
        if self.init:
            os.kill(self.init, signal.SIGKILL)  # And with it, all that runs on the node.
            ip(f"route delete {PODS}")
        for each in self.daemons:
            each.kill()
        self.host.close()

        def are_gone():
            for each in self.cgroups():
                with suppress(OSError):
                    each.rmdir()
            return not self.cgroups()

        eventually(are_gone)
