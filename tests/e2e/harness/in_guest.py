"""Runs in a guest, as root: evaluates each line of its input, and prints the result."""

import ctypes
import os  # noqa: F401
import socket
import ssl
import sys
from contextlib import suppress
from functools import cache

PATIENCE = 120
sockets = {}


def make(number, *kind):
    sockets[number] = socket.socket(socket.AF_INET, *kind)
    sockets[number].settimeout(PATIENCE)


def connect_and_send(number, address, data):
    sockets[number].connect(address)
    sockets[number].sendall(data)


@cache
def context(roots):
    return ssl.create_default_context(cadata=roots)


def start_tls(number, name, protocols, roots):
    """The protocol agreed on. Without `roots`, it trusts what the guest does."""
    context(roots).set_alpn_protocols(protocols)
    context(roots).check_hostname = name is not None
    sockets[number] = context(roots).wrap_socket(sockets[number], server_hostname=name)
    return sockets[number].selected_alpn_protocol()


def discard(number, size):
    while size > 0:
        size -= len(sockets[number].recv(min(size, 1 << 20)) or sys.exit("the stream ended"))


def fill(number, most):
    """Sends until that blocks, and returns how much went."""
    sent = 0
    sockets[number].settimeout(1)
    try:
        while sent < most:
            sent += sockets[number].send(bytes(min(most - sent, 1 << 16)))
    except TimeoutError:
        pass
    sockets[number].settimeout(PATIENCE)
    return sent


def send_frame(gateway, packet):
    socket.gethostbyname("any.test")  # Learns the gateway's MAC address.
    with open("/proc/net/arp") as table:
        [mac] = [line.split()[3] for line in table if line.startswith(f"{gateway} ")]
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as link:
        link.sendto(packet, ("eth0", 0x0800, 0, 0, bytes.fromhex(mac.replace(":", ""))))


def hold_connections(address, count):
    """How many of them got an echo."""
    working = 0
    for number in range(-count, 0):
        make(number)
        with suppress(ConnectionError):
            sockets[number].connect(address)
            sockets[number].send(b"\0\n")
            working += bool(sockets[number].recv(2))
    return working


def close_all():
    while sockets:
        sockets.popitem()[1].close()


if __name__ == "__main__":
    for line in sys.stdin:
        try:
            result = (None, eval(line))
        except OSError as error:
            result = (type(error).__name__, str(error))
            # Python leaves a failed write's error there, and then blames the next TLS socket.
            ctypes.CDLL("libcrypto.so.3").ERR_clear_error()
        print(ascii(result), flush=True)
