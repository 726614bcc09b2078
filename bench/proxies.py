"""Three ways to one TLS origin, each from a namespace of its own over a veth pair."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from product import Product
from usage import cpu_seconds

HOST = "origin.test"
ADDRESS = "192.0.2.1"
MITMDUMP = Path(__file__).resolve().parents[1] / "build/mitmproxy/bin/mitmdump"
TOKEN = "a-dummy-token-for-the-benchmark"
NGINX = """
daemon off; master_process off; pid {home}/{name}.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
  access_log off; keepalive_requests 1000000000;
  client_max_body_size 0; client_body_temp_path {home}; proxy_temp_path {home};
  ssl_certificate {home}/chain.pem; ssl_certificate_key {home}/{host}.key;
  ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
  {body}
}}
"""
# nginx reads all of a body before it proxies a request, so an upload is answered only at its end.
NGINX_ORIGIN = """
open_file_cache max=8;
server {{
  listen {address}:443 ssl; root {home};
  location /upload {{
    client_body_buffer_size 16m; proxy_pass http://unix:{home}/sink;
    proxy_pass_request_body off; proxy_set_header Content-Length "";
  }}
}}
server {{ listen unix:{home}/sink; return 204; }}
"""
# Otherwise the origin spends most of an upload on faulting its buffer in, and is the bottleneck.
KEEP_FREED_MEMORY = "GLIBC_TUNABLES=glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=1073741824"
KEEP_UPSTREAMS = "keepalive 256; keepalive_requests 1000000000;"
NGINX_PROXY = """
upstream origin {{ server {address}:443; {keep} }}
server {{
  listen {address}:{port} ssl http2; ssl_session_tickets off;
  location / {{
    proxy_pass https://origin; proxy_http_version 1.1;
    proxy_set_header Connection ""; proxy_set_header Host {host};
    proxy_ssl_protocols TLSv1.3; proxy_ssl_server_name on; proxy_ssl_name {host};
    proxy_ssl_verify on; proxy_ssl_trusted_certificate {home}/root.pem;
    proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k;
    proxy_request_buffering off; client_body_buffer_size 64k;
  }}
}}
"""


@dataclass
class Proxy:
    pid: int
    client_namespace: int  # A process in it.
    port: int
    dialer: int | None = None  # A gateway's, which makes its upstream connections.

    @property
    def pids(self) -> list[int]:
        return [self.pid, self.dialer] if self.dialer else [self.pid]

    def cpu_seconds(self) -> float:
        return sum(map(cpu_seconds, self.pids))


def run(command: str, inside: int | None = None) -> None:
    prefix = ["nsenter", f"--net=/proc/{inside}/ns/net"] if inside else []
    subprocess.run([*prefix, *command.split()], check=True, capture_output=True)


def make_certificates(home: Path) -> None:
    """A root, and a chain of two such as a gateway or a real site presents."""
    issuer = ""
    for name in ("root", "issuer", HOST):
        run(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
            f" -subj /CN={name} -addext subjectAltName=DNS:{name}"
            f" -addext basicConstraints=critical,CA:{'FALSE' if name == HOST else 'TRUE'}"
            f" -keyout {home}/{name}.key -out {home}/{name}.pem {issuer}"
        )
        issuer = f"-CA {home}/{name}.pem -CAkey {home}/{name}.key"
    chain = ((home / f"{name}.pem").read_text() for name in (HOST, "issuer"))
    (home / "chain.pem").write_text("".join(chain))


class Rig(ExitStack):
    def __init__(self, home: Path, files: dict[str, int]) -> None:
        super().__init__()
        self.home = home
        self.links = 0
        # A gateway reads no OpenSSL configuration. A host's might give its peers a slower curve.
        os.environ["OPENSSL_CONF"] = os.devnull
        run(f"ip address add {ADDRESS}/32 dev lo")
        (home / "hosts").write_text(f"127.0.0.1 localhost\n{ADDRESS} {HOST}\n")
        run(f"mount --bind {home}/hosts /etc/hosts")
        make_certificates(home)
        # Text of no one pattern, so that searching it for secrets is not unduly easy.
        text = Path("/usr/share/common-licenses/GPL-3").read_bytes()
        for name, size in files.items():
            (home / name).write_bytes((text * (size // len(text) + 1))[:size])
        origin = NGINX_ORIGIN.format(address=ADDRESS, home=home)
        self.origin = self.start_nginx("origin", origin, 443, KEEP_FREED_MEMORY)

    def start(self, argv: list[str], port: int | None = None) -> int:
        process = self.enter_context(subprocess.Popen(argv, stdout=subprocess.DEVNULL))
        self.callback(process.kill)
        while port and process.poll() is None:
            with suppress(OSError), socket.create_connection((ADDRESS, port)):
                break
            time.sleep(0.1)
        if process.poll() is not None:
            raise RuntimeError(f"{argv[0]} exited")
        return process.pid

    def start_nginx(self, name: str, body: str, port: int, *variables: str) -> int:
        config = self.home / f"{name}.conf"
        config.write_text(NGINX.format(home=self.home, name=name, host=HOST, body=body))
        argv = ["env", *variables, "/usr/sbin/nginx", "-e", "stderr", "-c", str(config)]
        return self.start(argv, port)

    def link(self, name: str, near: str, far: str, inside: int | None = None) -> int:
        """Returns a process in a new namespace, whose one route leads to the link `name`."""
        client = self.start(["unshare", "--net", "sleep", "infinity"])
        while Path(f"/proc/{client}/comm").read_text() != "sleep\n":
            time.sleep(0.01)
        run(f"ip link add {name} up type veth peer eth0 netns {client}", inside)
        run(f"ip address add {near}/30 dev {name}", inside)
        run(f"ip address add {far}/30 dev eth0", client)
        run("ip link set eth0 up", client)
        run(f"ip route add default via {near}", client)
        return client

    def peer(self, pid: int, port: int) -> Proxy:
        self.links += 1
        client = self.link(f"peer{self.links}", f"10.0.{self.links}.1", f"10.0.{self.links}.2")
        return Proxy(pid, client, port)

    def nginx(self, keeps_upstreams: bool) -> Proxy:
        port, keep = (8443, KEEP_UPSTREAMS) if keeps_upstreams else (8445, "")
        body = NGINX_PROXY.format(address=ADDRESS, port=port, keep=keep, host=HOST, home=self.home)
        return self.peer(self.start_nginx(f"proxy{port}", body, port), port)

    def no_proxy(self) -> Proxy:
        return self.peer(self.origin, 443)

    def mitmproxy(self) -> Proxy:
        argv = [str(MITMDUMP), "--quiet", "--mode", f"reverse:https://{HOST}@{ADDRESS}:8444"]
        for setting in (
            f"confdir={self.home}/mitmproxy",
            f"ssl_verify_upstream_trusted_ca={self.home}/root.pem",
            "stream_large_bodies=64k",
        ):
            argv += ["--set", setting]
        return self.peer(self.start(argv, 8444), 8444)

    def product(self) -> Product:
        egress = f'reachable_private = ["{ADDRESS}"]\nextra_ca_file = "{self.home}/root.pem"'
        product = self.enter_context(Product(pool_size=0, more_config=f"[egress]\n{egress}\n"))
        product.call("PUT", "/v1/secrets/token", {"value": TOKEN, "hosts": [HOST]})
        return product

    def gateway(self, product: Product, with_secret: bool) -> Proxy:
        """A real sandbox's gateway, with a veth in the place of its guest's tap."""
        rule = {
            "rule_id": "token",
            "destination": {"exact_host": HOST},
            "credential_header_bindings": [
                {"header_name": "Authorization", "credential_reference_id": "token"}
            ],
        }
        policy = {
            "egress": {"default_action": "deny", "allow": [{"domain": HOST}]},
            "network_credential_rules": [rule] * with_secret,
        }
        product.call("POST", "/v1/sandboxes", {"template": "base", "network_policy": policy})
        vmm = product.jailed("qemu")[-1]
        for change in ("link set tap0 down", "address flush tap0", "link set tap0 name unplugged"):
            run(f"ip {change}", vmm)
        client = self.link("tap0", "169.254.0.22", "169.254.0.21", vmm)
        gateway, dialer = (product.jailed(f"space-{role}")[-1] for role in ("gateway", "dialer"))
        return Proxy(gateway, client, 443, dialer)
