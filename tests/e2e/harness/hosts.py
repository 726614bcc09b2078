"""Hosts on one switch, each a network namespace. The tests' own namespace is plugged in too."""

import itertools
import os
import subprocess

from .daemons import run
from .internet import ADDRESSES, add_address, ip

HERE = "10.88.0.1"


class Namespace:
    def __init__(self):
        command = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo && exec cat"]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline()
        self.enter = ["nsenter", f"--net=/proc/{self.holder.pid}/ns/net"]

    def ip(self, *commands):
        run(*self.enter, "ip", "-batch", "-", input="\n".join(commands))

    def close(self):
        self.holder.communicate()


class Switch(Namespace):
    def __init__(self):
        super().__init__()
        self.numbers = itertools.cycle(range(100, 250))
        self.ip("link add name switch type bridge", "link set switch up")
        self.plug("tests", os.getpid())
        ip(add_address(f"{HERE}/24", "lan"), "link set lan up")

    def plug(self, port, pid):
        self.ip(
            f"link add name {port} type veth peer name lan netns {pid}",
            f"link set {port} master switch up",
        )

    def close(self):
        ip("link delete lan")
        super().close()


class Host(Namespace):
    def __init__(self, switch):
        super().__init__()
        self.switch = switch
        self.number = next(switch.numbers)
        self.port = f"port{self.number}"
        self.address = f"10.88.0.{self.number}"
        switch.plug(self.port, self.holder.pid)
        self.ip(add_address(f"{self.address}/24", "lan"), "link set lan up")

    def link_to(self, internet):
        """Connects it by a separate link, which `partition` does not cut."""
        self.outside, far = f"198.51.100.{self.number}", f"far{self.number}"

        async def far_end():
            ip(
                f"link add name {far} type veth peer name wan netns {self.holder.pid}",
                f"link set {far} up",
                f"route add {self.outside} dev {far}",
            )

        internet.call(far_end())
        routes = (f"route add {each} dev wan" for each in ADDRESSES if ":" not in each)
        self.ip(add_address(self.outside, "wan"), "link set wan up", *routes)

    def partition(self):
        """Drops every packet to and from this host, while its link stays up."""
        self.switch.ip(f"link set {self.port} nomaster")

    def heal(self):
        self.switch.ip(f"link set {self.port} master switch")

    def close(self):
        self.switch.ip(f"link delete {self.port}")
        super().close()
