"""A large QEMU guest's save reads only the memory that was written since the last."""

import pytest
from harness.disk_model import CAN_WATCH_MEMORY, Sleeper, bytes_read
from harness.programs import start_and_await
from harness.server import eventually, process_status
from harness.storage import chunks

pytestmark = pytest.mark.skipif(not CAN_WATCH_MEMORY, reason="needs Linux 6.7")

FILL = "yes 0123456789 | head -c 150M > /dev/shm/large"
# Each page is written by the processor, or by a read from the disk, and checked a round later.
CHURN = """
import mmap, os
memory, file = mmap.mmap(-1, 96 << 20), os.open("model", os.O_DIRECT)
def tag(page):
    return int.from_bytes(memory[page << 12 : (page << 12) + 8])
def read(mib):
    os.preadv(file, [memoryview(memory)[: 8 << 20]], mib << 20)
for turn in range(1 << 30):
    for page in range(2048, 96 << 8):
        assert tag(page) == turn
        memory[page << 12 : (page << 12) + 8] = (turn + 1).to_bytes(8)
        if page % 1024 == 0:
            read(mib := page // 1024)
            assert all(tag(n) == {tag} * (n + (mib << 8) + 1) for n in range(2048))
    print(turn, flush=True)
    open("/dev/shm/turned", "w").close()
"""


def private_mib(server, box):
    return int(process_status(server.vmm_pid(box))["RssAnon"].split()[0]) >> 10


def test_a_guest_that_writes_all_the_time_is_saved_at_one_instant(own_server):
    sleeper = Sleeper(own_server())
    box = sleeper.box
    start_and_await(box, ["python3", "-c", CHURN.format(tag=sleeper.model.tags[0])])

    def carries_on(each):
        for _ in range(2):
            each.out(
                "cd /dev/shm; rm -f turned; until [ -e turned ]; do pgrep python3 || exit; done"
            )

    names = []
    for _ in range(3):
        names.append(box.checkpoint())
        carries_on(box)
    for name in names:
        box.do("rollback", snapshot_name=name)
        carries_on(box)


def test_a_suspend_after_a_wake_reads_little(own_server):
    server = own_server()
    box = server.client.create()
    box.out(FILL)
    box.do("suspend")
    box.out("echo changed > /dev/shm/small")
    before = bytes_read(server)
    box.do("suspend")
    assert bytes_read(server) - before < 75 << 20
    assert box.out("cat /dev/shm/small; tail -c 11M /dev/shm/large | uniq | wc -l").split() == [
        "changed",
        "3",
    ]


@pytest.mark.parametrize("between", ["nothing", "a new server", "a lost snapshot"])
def test_memory_that_was_saved_and_then_freed_does_not_come_back(own_server, between):
    server = own_server()
    box = server.client.create()
    box.out(FILL)
    box.checkpoint()
    if between == "a lost snapshot":  # The next is whole, and does not depend on the template.
        for path in chunks(server):
            path.unlink()
        box.checkpoint()
    full = private_mib(server, box)
    box.out("rm /dev/shm/large")
    eventually(lambda: private_mib(server, box) < full - 100)
    if between == "a new server":
        server.kill()
        server.start()
    box.do("suspend")
    assert box.python("print(6 * 7)") == "42"
    assert private_mib(server, box) < full - 70
