"""`space cp`, the archive routes below it, and what an acknowledged upload promises."""

import gzip
import io
import os
import random
import shutil
import socket
import stat
import subprocess
import tarfile
from contextlib import closing

import pytest
from harness import images
from harness.client import b64
from harness.server import ENV, SPACE, Server, eventually, launch, space
from harness.storage import HostDisk, SmallDisk, data_of, mounted
from harness.tools import last_release

MIB = 1 << 20
LATIN = os.fsdecode(b"caf\xe9")
OLD = 1_000_000_000


def awkward_tree(root):
    (root / LATIN / "empty").mkdir(parents=True)
    (root / LATIN / ("long " * 40)).write_text("text")
    (root / "run €.sh").write_text("#!/bin/sh\necho ran\n")
    (root / "run €.sh").chmod(0o755)
    (root / "twin").hardlink_to(root / "run €.sh")
    (root / "link").symlink_to(LATIN)
    (root / "random").write_bytes(random.Random(8).randbytes(2 * MIB + 1))
    with (root / "sparse").open("wb") as file:
        file.seek(20 * MIB)
        file.write(b"middle")
        file.truncate(40 * MIB)
    with (root / "hole").open("wb") as file:
        file.truncate(3 * MIB)
    (root / LATIN).chmod(0o555)
    for number, path in enumerate([root, *root.rglob("*")]):
        os.utime(path, (OLD, OLD + number), follow_symlinks=False)
    return root


def survey(root):
    def describe(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        is_sparse = status.st_blocks * 512 < status.st_size - MIB
        return status.st_mode, int(status.st_mtime), status.st_nlink, is_sparse, hash(content)

    return {path.relative_to(root): describe(path) for path in [root, *root.rglob("*")]}


def put_archive(box, data, **query):
    return box.client.request("PUT", f"{box.path}/archive", data=data, query=query)


def test_a_tree_keeps_names_links_holes_and_dates_both_ways_without_tar(cli, box, tmp_path):
    box.out("rm /usr/bin/tar", user="root")
    source = awkward_tree(tmp_path / "my project")
    for _ in range(2):
        cli("cp", source, f"{box.id}:/tmp")
        cli("cp", f"{box.id}:/tmp/my project", f"{tmp_path}/back/")
        assert survey(tmp_path / "back/my project") == survey(source)
    inside = "cd /tmp/my*; ./twin; stat -c '%U %h %Y' twin; du -m sparse; cat link/long*"
    time = int((source / "twin").stat().st_mtime)
    assert box.out(inside).split() == ["ran", "user", "2", str(time), "1", "sparse", "text"]
    assert len(box.get("/processes", all="true").ok()["data"]) == 2
    assert cli("logs", box.id).startswith("ran")


def test_where_a_copy_goes(cli, box, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/f").write_text("text")
    for source, destination in [
        ("d", ""), ("d", "renamed"), ("d/.", "contents"), ("d/", "new/folder/"), ("d/f", "d/g"),
        ("d/f", "~/new"), ("d/f", "made/h"),
    ]:  # fmt: skip
        cli("cp", source, f"{box.id}:{destination}", cwd=tmp_path)
    cli("cp", "/dev/stdin", f"{box.id}:piped", input=b"text")
    assert box.out("grep -rlx text * | sort").split() == [
        "contents/f", "d/f", "d/g", "made/h", "new/f", "new/folder/d/f", "piped", "renamed/f",
    ]  # fmt: skip

    out = tmp_path / "out"
    out.mkdir()
    for source, destination in [("d", "."), ("d", "other"), ("made/.", "."), ("d/f", "a/b/")]:
        cli("cp", f"{box.id}:{source}", destination, cwd=out)
    found = sorted(str(path.relative_to(out)) for path in out.rglob("*") if path.is_file())
    assert found == ["a/b/f", "d/f", "d/g", "h", "other/f", "other/g"]
    cli("cp", f"{box.id}:/proc/version", out)
    assert (out / "version").read_text().startswith("Linux")

    assert "No such file" in cli("cp", f"{box.id}:missing", f"{out}/never/", code=1)
    assert not (out / "never").exists()
    assert "No such file" in cli("cp", out / "missing", f"{box.id}:", code=1)
    assert "Not a directory" in cli("cp", f"{box.id}:d", out / "h", code=1)
    assert "Permission denied" in cli("cp", out / "h", f"{box.id}:/usr/", code=1)
    assert "exactly one side" in cli("cp", out, tmp_path, code=1)


def test_a_destination_that_exists_is_written_as_cp_would(cli, server, box, tmp_path):
    box.put("f", b"new").ok()
    source = f"{box.id}:f"
    # A node of the test's own that discards, on a file system that allows devices.
    (tmp_path / "nodes").mkdir()
    with mounted(tmp_path / "nodes", "-t", "tmpfs", "nodes"):
        os.mknod(device := tmp_path / "nodes/f", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        for destination in (device, device.parent):
            cli("cp", source, destination)
        assert "not replaced" in cli("cp", f"{box.id}:~", device.parent, code=1)
        assert device.is_char_device()

    os.mkfifo(fifo := tmp_path / "fifo")
    with launch(server, "cp", source, fifo) as copy:
        assert fifo.read_bytes() == b"new"
    assert (copy.returncode, fifo.is_fifo()) == (0, True)
    with launch(server, "cp", fifo, f"{box.id}:poured"):
        fifo.write_text("late")
    assert box.fetch("poured").body == b"late"

    private, link, twin = (tmp_path / name for name in ("private", "link", "twin"))
    private.touch(0o600)
    os.chown(private, 1234, 5678)
    link.symlink_to("private")
    for destination in (private, link, twin):
        private.write_text("the old text")
        if destination == twin:
            twin.hardlink_to(private)
        cli("cp", source, destination)
        status = private.stat()
        assert (status.st_mode & 0o7777, status.st_uid, status.st_gid) == (0o600, 1234, 5678)
        assert (private.read_text(), link.is_symlink()) == ("new", True)

    private.unlink()
    assert "following the link" in cli("cp", source, link, code=1)


def test_a_file_with_two_names_needs_room_only_beside_it_and_gives_it_back(server, box, tmp_path):
    def copy(size):
        box.out(f"yes | head -c {size} > f")
        env = {**ENV, **server.variables, "TMPDIR": str(tmp_path / "tiny")}
        return space("cp", f"{box.id}:f", file, env=env)

    (tmp_path / "tiny").mkdir()
    with (
        mounted(tmp_path / "tiny", "-t", "tmpfs", "-o", "size=64k", "tiny"),
        closing(HostDisk(tmp_path, 16 * MIB)) as disk,
    ):
        (file := disk.path / "f").write_text("old")
        (twin := disk.path / "twin").hardlink_to(file)
        modified, free = file.stat().st_mtime, shutil.disk_usage(disk.path).free
        assert b"reserving room: No space" in copy(free * 2 // 3).stderr
        assert (twin.read_text(), twin.stat().st_mtime) == ("old", modified)
        assert twin.stat().st_blocks * 512 < MIB / 16

        assert copy(2 * MIB).returncode == 0
        assert twin.read_bytes() == b"y\n" * MIB
        assert sorted(os.listdir(disk.path)) == ["f", "lost+found", "twin"]


def test_a_file_in_the_sandbox_keeps_its_owner_and_its_links(cli, box, tmp_path):
    box.out("echo old > script; ln -s script link; mkfifo fifo")
    (tmp_path / "f").write_text("new")
    (tmp_path / "f").chmod(0o750)
    cli("cp", "-u", "root", tmp_path / "f", f"{box.id}:/home/user/link")
    assert box.out("cat script; stat -c ' %a %U' script; readlink link") == "new 750 user\nscript"
    assert "fifo" in cli("cp", tmp_path / "f", f"{box.id}:fifo", code=1)
    box.out("test -p fifo")


def test_a_dash_is_an_archive_that_tar_reads_and_writes(cli, server, box, tmp_path):
    source = awkward_tree(tmp_path / "in")
    for form in ("gnu", "posix"):
        tar = ["tar", "-cS", f"--format={form}", "-C", tmp_path, "in"]
        packed = subprocess.run(tar, capture_output=True, check=True).stdout
        cli("cp", "-", f"{box.id}:{form}", input=gzip.compress(packed) if form == "gnu" else packed)
        (tmp_path / form).mkdir()
        back = server.cli("cp", f"{box.id}:{form}/in", "-", check=True).stdout
        done = subprocess.run(["tar", "-xC", tmp_path / form], input=back, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        assert survey(tmp_path / form / "in") == survey(source)
    for bad in (b"", b"no archive" * 100, packed[:5120], gzip.compress(packed)[:-4]):
        assert "space: " in cli("cp", "-", f"{box.id}:bad", input=bad, code=1)


def test_nothing_from_a_guest_lands_outside_the_destination(cli, server, box, tmp_path):
    outside, out = tmp_path / "outside", tmp_path / "out"
    outside.mkdir()
    (outside / "victim").write_text("untouched")
    box.out(f"mkdir d; ln -s {outside} d/folder; ln -s {outside}/victim d/file; cp -P d/file d/own")
    box.out(r"install -m 4755 /bin/true d/suid; mkfifo d/$'\e[2J'")
    copied = server.cli("cp", f"{box.id}:d/.", out, check=True)
    assert rb"skipping '\x1b[2J'" in copied.stderr
    assert sorted(os.listdir(out)) == ["file", "folder", "own", "suid"]
    assert (out / "folder").is_symlink()
    assert (out / "suid").stat().st_mode & 0o7000 == 0

    box.out("cd d; rm folder file own; mkdir folder; echo owned | tee file own folder/victim")
    assert "'folder' is neither" in cli("cp", f"{box.id}:d/.", out, code=1)
    assert "folder" in cli("cp", f"{box.id}:d/folder", out, code=1)
    cli("cp", f"{box.id}:d/own", out)
    assert (out / "file").read_text() == (out / "own").read_text() == "owned\n"
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"victim": "untouched"}


def test_a_later_copy_does_not_follow_a_guests_link(cli, box, tmp_path):
    (victim := tmp_path / "victim").write_text("untouched")
    box.out(f"mkdir d; ln -s {victim} d/report; ln -s .. d/up; echo owned | tee report > victim")
    cli("cp", f"{box.id}:d", "out", cwd=tmp_path)
    subprocess.run(["cp", "-r", "out", "kept"], cwd=tmp_path, check=True)
    assert (tmp_path / "out/report").readlink() == victim
    for path, link in [
        ("out/report", "out/report"), ("kept/report", "kept/report"), ("out/up/", "out/up"),
        ("out/up/victim", "out/up"),
    ]:  # fmt: skip
        for ends in ((f"{box.id}:victim", path), (path, f"{box.id}:leaked")):
            assert f"{link}' leads to" in cli("cp", *ends, cwd=tmp_path, code=1)
    assert "report' leads to" in cli("create", "--copy", "out/report", cwd=tmp_path, code=1)
    cli("cp", "out", f"{box.id}:back", cwd=tmp_path)
    assert box.out("test ! -e leaked && find back -type l | sort") == "back/report\nback/up"
    cli("cp", f"{box.id}:report", "out/", cwd=tmp_path)
    assert (tmp_path / "out/report").read_text() == "owned\n"
    assert victim.read_text() == "untouched"


def test_a_copy_never_makes_its_destination_a_link(cli, box, tmp_path):
    box.out(f"mkdir -p {tmp_path}/elsewhere; ln -s {tmp_path}/elsewhere results")
    box.out("echo inside > results/file")
    cli("cp", f"{box.id}:results", tmp_path / "out")
    assert not (tmp_path / "out").is_symlink()
    assert (tmp_path / "out/file").read_text() == "inside\n"


def test_a_copy_that_fails_midway_says_why_and_keeps_old_files(cli, server, box, tmp_path):
    box.out("mkdir d; head -c 2000000 /dev/zero > d/a; echo new > d/b; chmod 0 d/b")
    (tmp_path / "b").write_text("old")
    for destination in (tmp_path, "-"):
        assert "/b': Permission denied" in cli("cp", f"{box.id}:d/.", destination, code=1)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"b": "old"}

    box.out("head -c 100000000 /dev/zero > b")
    with launch(server, "cp", f"{box.id}:b", "-", stderr=subprocess.PIPE) as copy:
        copy.stdout.read(MIB)
        box.delete()
        assert b"incomplete" in copy.communicate()[1]
    assert copy.returncode == 1


@pytest.mark.parametrize("source", ["-", "/dev/stdin", "fifo"])
def test_a_failed_upload_does_not_wait_for_an_idle_source(tmp_path, source):
    os.mkfifo(tmp_path / "fifo")
    idle, writer = os.pipe()
    with socket.socket() as deaf, open(idle) as stdin, open(writer, "w"):
        deaf.bind(("127.0.0.1", 0))
        url = "http://{}:{}".format(*deaf.getsockname())
        env = {**ENV, "SPACE_API_URL": url, "SPACE_API_TOKEN": "key"}
        done = space("volume", "cp", source, "v:x", stdin=stdin, env=env, cwd=tmp_path, timeout=60)
    assert (done.returncode, b"refused" in done.stderr) == (1, True), done.stderr


def test_an_idle_archive_on_stdin_is_refused_or_waited_for(server, box):
    packed = images.tar({"first": b"text", "second": bytes(2048)})
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with launch(server, "cp", "-", f"{box.id}:/usr", **pipes) as copy:
        copy.stdin.write(packed[:2048])
        assert copy.wait(60) == 1
        assert b"Permission denied" in copy.stderr.read()
    with launch(server, "cp", "-", f"{box.id}:", **pipes) as copy:
        copy.stdin.write(packed[:2048])
        eventually(lambda: "first" in box.out("ls"))
        assert copy.communicate(packed[2048:])[1] == b""
    assert box.fetch("second").body == bytes(2048)


def test_an_upload_that_is_cut_leaves_the_old_files(box, client):
    box.out("mkdir work; echo old | tee work/a > work/b")
    packed = images.tar({"a": b"new", "b": bytes(8 * MIB)})
    with socket.create_connection(client.address) as connection:
        connection.sendall(
            f"PUT {box.path}/archive?path=work HTTP/1.1\r\nHost: test\r\n"
            f"Authorization: Bearer {client.key}\r\nContent-Length: {len(packed)}\r\n\r\n".encode()
            + packed[: 4 * MIB]
        )
        eventually(lambda: int(box.out("du -sb work | cut -f1")) > 3 * MIB)
    eventually(lambda: box.out("ls -A work; cat work/*").split() == ["a", "b", "old", "old"])


def test_the_archive_routes(box, server):
    reply = put_archive(box, images.tar({"d/f": b"text", "/g": b""}), path="new").ok()
    assert reply == {"entries_written": 2, "entries_skipped": 0, "skipped": []}
    put_archive(box, images.tar({"f": b"text"}), path="new/renamed", item="f").ok()
    with tarfile.open(fileobj=io.BytesIO(box.get("/archive", path="new").body)) as archive:
        assert archive.getnames() == ["new", "new/d", "new/d/f", "new/g", "new/renamed"]
    put_archive(box, images.tar({"../f": b""}), path="new").error(400)
    put_archive(box, images.tar({"f": b""}), path="new", item="g").error(400)
    put_archive(box, images.tar({"f": b""}), path="new", item="a/b").error(400)
    put_archive(box, images.tar({"f": b""}), path="/usr").error(403)
    box.get("/archive", path="new\0").error(400)
    box.get("/archive", path="new", user="nobody-at-all").error(400)
    assert box.get("/archive", path="missing").error(404)["details"]["resource"] == "path"

    before = server.reset_peak_memory()
    put_archive(box, images.tar({"large": bytes(32 * MIB)}), path=".").ok()
    assert len(box.get("/archive", path="large").body) > 32 * MIB
    assert server.peak_memory_mib() - before < 8


def test_a_volume_takes_the_same_copies(cli, client, tmp_path):
    source = awkward_tree(tmp_path / "in")
    cli("volume", "create", "copies", "--size", "128m")
    try:
        cli("volume", "cp", source, "copies:new/")
        cli("volume", "cp", "copies:new/in", tmp_path / "back")
        assert survey(tmp_path / "back") == survey(source)
        packed = client.get("/v1/volumes/copies/archive", path="/new").body
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            assert {member.uid for member in archive} == {1000}
        client.get("/v1/volumes/copies/archive", path="/new", user="root").error(400)
        assert "'/missing'" in cli("volume", "cp", "copies:missing", "-", code=1)
        assert "link'" in cli("volume", "cp", source / "twin", "copies:new/in/link/", code=1)
    finally:
        cli("volume", "rm", "copies")


def assert_uploads_are_on_disk(server, box):
    def append(text):
        return box.files("write", path="log", data_base64=b64(text), append=True)

    disk = server.state / "vms" / server.vm_of(box) / "disk"
    for upload in (
        lambda text: box.put("file", text),
        append,
        lambda text: put_archive(box, images.tar({"member": text}), path="."),
    ):
        upload((mark := os.urandom(16).hex()).encode()).ok()
        with disk.open("rb") as file:
            assert any(mark.encode() in data for data in data_of(file.fileno()))


def test_an_acknowledged_upload_is_on_the_disk(server, box):
    assert_uploads_are_on_disk(server, box)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["file", "archive"])
def test_a_full_host_refuses_new_uploads_and_holds_one_that_has_begun(server, tmp_path, way):
    def upload(name, pieces):
        if way == "file":
            return box.put(name, pieces(new))
        return put_archive(box, pieces(images.tar({name: new})), path=".")

    def is_held():
        return box.get().ok()["state_reason"] == "the host's disk is full"

    def filling_the_host_midway(data):
        yield data[:MIB]
        eventually(lambda: ".space-upload-" in box.out("ls -A"))
        disk.leave_free(2 * MIB)
        eventually(is_held)
        yield data[MIB : 2 * MIB]
        refused = upload("refused", lambda data: data[:1024])
        assert refused.error(507)["details"]["reason"] == "host_disk_full"
        disk.leave_free(1024 * MIB)
        eventually(lambda: not is_held())
        yield data[2 * MIB :]

    new = random.Random(1).randbytes(10 * MIB)
    with closing(SmallDisk(tmp_path)) as disk:
        config = '[vm]\nruntime = "qemu"\n[pool]\nsize = 0\n'
        own = Server(tmp_path / "data", config, server.state / "snapshots").start()
        try:
            box = own.client.create()
            box.out("echo old | tee begun > refused")
            upload("begun", filling_the_host_midway).ok()
            box.out("sync; echo 3 > /proc/sys/vm/drop_caches", user="root")
            assert box.fetch("begun").body == new
            assert box.fetch("refused").body == b"old\n"
            assert not box.recovery
        finally:
            own.remove()


@pytest.mark.slow
def test_a_sandbox_with_the_last_releases_agent_takes_copies(tmp_path):
    own = Server(tmp_path / "data", '[vm]\nruntime = "qemu"\n[pool]\nsize = 0\n')
    own.how["executable"] = last_release()
    own.start()
    try:
        own.cli("volume", "create", "kept", "--size", "128m", check=True)
        running = own.client.create(volumes=[{"volume": "kept", "path": "/data"}])
        sleeping = own.client.create()
        sleeping.do("suspend")
        own.stop()
        own.how["executable"] = SPACE
        own.start()

        source = awkward_tree(tmp_path / "in")
        for number, (command, name) in enumerate(
            [(["cp"], running.id), (["cp"], sleeping.id), (["volume", "cp"], "kept")]
        ):
            for ends in ((source, f"{name}:"), (f"{name}:in", tmp_path / str(number))):
                done = own.cli(*command, *ends)
                assert done.returncode == 0, done.stderr
            assert survey(tmp_path / str(number)) == survey(source)
        assert running.get("/processes", all="true").ok()["data"] == []
        assert running.out("stat -c %U in/twin /data/in/twin").split() == ["user", "user"]
        assert "space" not in running.out("ls -A /dev")
        running.get("/archive", path="/root").error(403)
        assert_uploads_are_on_disk(own, running)
    finally:
        own.remove()
