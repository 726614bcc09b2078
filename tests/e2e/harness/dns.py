"""Just enough of DNS to ask a question and to answer one."""

import ipaddress
import struct

A, CNAME, MX, TXT, AAAA, SRV = 1, 5, 15, 16, 28, 33
NO_SUCH_NAME, TRUNCATED = 3, 0x200


def encode(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def query(name, kind=A):
    return struct.pack("!6H", 7, 0x0100, 1, 0, 0, 0) + encode(name) + struct.pack("!HH", kind, 1)


def question(message):
    """Returns the question's name, its type, and the offset of its end."""
    labels, at = [], 12
    while length := message[at]:
        labels.append(message[at + 1 : at + 1 + length].decode())
        at += 1 + length
    return ".".join(labels).lower(), int.from_bytes(message[at + 1 : at + 3]), at + 5


def record(name, kind, data):
    return encode(name) + struct.pack("!HHIH", kind, 1, 0, len(data)) + data


class Records(list):
    """A name's addresses, with the data of its other records by type."""

    def __init__(self, others, addresses=()):
        super().__init__(addresses)
        self.others = others


def service(target, port):
    return struct.pack("!3H", 0, 0, port) + encode(target)


def mail(target):
    return struct.pack("!H", 10) + encode(target)


def text(value):
    return bytes([len(value)]) + value.encode()


def answer(message, zone, limit=512):
    """`zone` gives each name a list of addresses, or the name that it is an alias of."""
    name, kind, end = question(message)
    records = []
    while isinstance(found := zone.get(name), str):
        records.append(record(name, CNAME, encode(found)))
        name = found
    for address in map(ipaddress.ip_address, found or []):
        if kind == (A if address.version == 4 else AAAA):
            records.append(record(name, kind, address.packed))
    records += [record(name, kind, data) for data in getattr(found, "others", {}).get(kind, [])]
    flags = 0x8180 | (NO_SUCH_NAME if found is None else 0)
    if end + sum(map(len, records)) > limit:
        flags, records = flags | TRUNCATED, []
    header = message[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
    return header + message[12:end] + b"".join(records)


def answers(message):
    """The data of each record in a reply, as text if it is an address."""
    at, found = question(message)[2], []
    for _ in range(int.from_bytes(message[6:8])):
        at = at + 2 if message[at] >= 0xC0 else message.index(0, at) + 1
        kind, _, _, length = struct.unpack_from("!HHIH", message, at)
        data = message[at + 10 : at + 10 + length]
        found.append(str(ipaddress.ip_address(data)) if kind in (A, AAAA) else data)
        at += 10 + length
    return found


def framed(message):
    """Adds the length prefix of DNS over TCP."""
    return len(message).to_bytes(2) + message
