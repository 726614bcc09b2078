"""What checkpoints add to the store, beside what changed as the host sees it."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pages import PAGE, GuestMemory, disk_pages, open_file
from product import Product

ZEROS = hash(bytes(PAGE))


@dataclass
class Growth:
    changed: int = 0
    stored: int = 0  # In whole blocks of the host's disk.


class Watched(ExitStack):
    """A new sandbox. Each checkpoint is compared, page by page, with the one before it, and the
    first with the template. A page that the guest has freed does not count as changed."""

    def __init__(self, product: Product, memory_mib: int) -> None:
        super().__init__()
        self.product = product
        self.id = product.create(resources={"memory_mib": memory_mib})
        self.path = f"/v1/sandboxes/{self.id}"
        self.callback(product.call, "DELETE", self.path)
        self.vmm = product.jailed("qemu")[-1]
        template = product.snapshot(memory_mib)
        self.template = self.enter_context((template / "memory").open("rb"))
        self.memory: dict[int, int] = {}
        self.disk = {at: hash(page) for at, page in disk_pages(template / "disk")}

    def changed_bytes(self) -> int:
        def before(offset: int) -> int:
            return self.memory.get(offset) or hash(os.pread(self.template.fileno(), PAGE, offset))

        memory = {at: hash(page) for at, page in GuestMemory(self.vmm).private_pages()}
        disk = {at: hash(page) for at, page in disk_pages(open_file(self.vmm, "/disk"))}
        count = sum(now != before(at) for at, now in memory.items())
        count += sum(now != self.disk.get(at, ZEROS) for at, now in disk.items())
        self.memory, self.disk = memory, disk
        return count * PAGE

    def blobs(self) -> set[Path]:
        return set(self.product.directory.glob("state/chunks/*/*/*"))

    def checkpoint(self, total: Growth) -> None:
        """While paused, so that both sides of the comparison are of the same moment."""
        self.product.operate(f"{self.path}:pause")
        total.changed += self.changed_bytes()
        old = self.blobs()
        self.product.operate(f"{self.path}:checkpoint")
        total.stored += sum(blob.stat().st_blocks * 512 for blob in self.blobs() - old)
        self.product.operate(f"{self.path}:wake")


def busy(product: Product, memory_mib: int, checkpoints: int) -> Growth:
    """Random bytes go to memory and to disk before each. Those for the disk bypass the guest's
    cache, where a second copy would count as changed and yet cost nothing."""
    total = Growth()
    write = "dd if=/dev/urandom bs=256k count=8 iflag=fullblock status=none"
    with Watched(product, memory_mib) as sandbox:
        for number in range(checkpoints):
            script = f"{write} of=/dev/shm/{number} && {write} of={number} oflag=direct"
            product.run(sandbox.id, ["sh", "-c", script])
            sandbox.checkpoint(total)
    return total
