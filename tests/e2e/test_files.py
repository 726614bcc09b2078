"""Moving, arranging and watching a sandbox's files."""

import hashlib
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.client import b64
from harness.server import eventually

MIB = 1 << 20


def pieces(size):
    generator = random.Random(size)
    for start in range(0, size, MIB):
        yield generator.randbytes(min(MIB, size - start))


def digest(chunks):
    total = hashlib.sha256()
    for chunk in chunks:
        total.update(chunk)
    return total.hexdigest()


@pytest.mark.parametrize(
    "size", [0, 120_000, 1 << 27, pytest.param(1 << 30, marks=pytest.mark.slow)]
)
def test_a_file_round_trips_in_flat_memory(box, server, size):
    before = server.reset_peak_memory()
    assert box.put("data.bin", pieces(size)).ok() == {"bytes_written": size}
    reply = box.fetch("data.bin")
    assert reply.headers["Content-Length"] == str(size)
    assert digest(iter(lambda: reply.raw.read(MIB), b"")) == digest(pieces(size))
    assert box.out("stat -c '%s %U %a' data.bin") == f"{size} user 644"
    assert server.peak_memory_mib() - before < 8


def test_an_aborted_overwrite_leaves_the_old_file_whole(box, client):
    box.put("work/report", b"the old report").ok()
    with socket.create_connection(client.address) as connection:
        connection.sendall(
            f"PUT {box.path}/files?path=work/report HTTP/1.1\r\nHost: test\r\n"
            f"Authorization: Bearer {client.key}\r\nContent-Length: {8 * MIB}\r\n\r\n".encode()
            + b"x" * (4 * MIB)
        )
        eventually(lambda: int(box.out("du -sb work | cut -f1")) > 3 * MIB)
        assert box.fetch("work/report").body == b"the old report"
    eventually(lambda: box.out("ls -A work") == "report")
    assert box.fetch("work/report").body == b"the old report"


def test_ranges(box):
    data = random.Random(2).randbytes(700_000)
    box.put("f", data).ok()
    for header, start, end in [
        ("0-0", 0, 1), ("262143-600000", 262143, 600001), ("699990-", 699990, 700000),
        ("-10", 699990, 700000), ("5-99999999", 5, 700000),
    ]:  # fmt: skip
        reply = box.fetch("f", {"Range": f"bytes={header}"})
        assert (reply.status, reply.body) == (206, data[start:end])
        assert reply.headers["Content-Range"] == f"bytes {start}-{end - 1}/700000"
    beyond = box.fetch("f", {"Range": "bytes=700000-"})
    assert (beyond.status, beyond.headers["Content-Range"]) == (416, "bytes */700000")


def test_overwriting_keeps_mode_owner_and_links(box):
    box.out("echo old > script; chmod 750 script; ln -s script link")
    box.put("/home/user/link", b"new", user="root").ok()
    assert box.out("cat script; stat -c ' %a %U' script; readlink link") == "new 750 user\nscript"
    box.put("private", b"", mode="600").ok()
    assert box.files("stat", path="private").ok()["entry"]["mode"] == 0o600


def test_files_are_accessed_with_the_users_rights(box):
    box.fetch("/etc/shadow").error(403)
    box.put("/etc/motd", b"x").error(403)
    box.files("remove", path="/etc/passwd").error(403)
    box.files("list", path="/root").error(403)
    box.out("echo x > frozen; chmod 444 frozen")
    box.put("frozen", b"y").error(403)
    assert box.fetch("/etc/shadow", user="root").body.startswith(b"root:")


def test_what_is_not_a_file_is_refused_at_once(box):
    box.out("mkfifo pipe")
    for path in ("pipe", "/tmp", "/dev/zero"):
        assert box.fetch(path).error(400)
        assert box.put(path, b"x").error(400)
    assert box.fetch("missing").error(404)["details"] == {"resource": "path"}
    assert box.put("a/b", b"x", parents="false").error(404)["details"] == {"resource": "path"}
    assert box.fetch("/proc/version").body.startswith(b"Linux version")


def test_names_stay_text(box):
    name = "a b+c&d=%41;$(id)\n€.txt"
    box.put(name, b"x").ok()
    assert box.files("stat", path=f"~/{name}").ok()["entry"]["name"] == name
    box.out(r"mkdir odd; touch odd/$'\xe2\x22'")
    [entry] = box.files("list", path="odd").ok()["entries"]
    assert entry["name"].startswith("\ufffd")


def test_the_json_verbs(box):
    box.files("mkdir", path="p/q").ok()
    box.files("mkdir", path="p/q").ok()
    box.files("mkdir", path="p/q", parents=False).error(409)
    box.files("write", path="p/new/a", data_base64="").error(404)
    assert box.files("write", path="p/a", data_base64=b64(b"hello")).ok() == {"bytes_written": 5}
    box.files("write", path="p/a", data_base64=b64(b" world"), append=True).ok()
    assert box.files("read", path="p/a", offset=6, length=100).body == b"world"
    assert box.files("read", path="p/a", offset=99, length=1).body == b""
    entries = [{"path": f"p/q/r/{name}", "data_base64": b64(b"z")} for name in "xy"]
    assert box.files("write_batch", entries=entries, parents=True).ok() == {"files_written": 2}
    box.files("rename", old_path="p/a", new_path="p/b").ok()
    box.files("symlink", path="p/l", target="b").ok()

    def listed(**options):
        found = box.files("list", path="p", **options).ok()["entries"]
        return [(each["path"].removeprefix("/home/user/p/"), each["file_type"]) for each in found]

    assert listed() == [("b", "file"), ("l", "symlink"), ("q", "directory")]
    assert listed(depth=3, offset=3) == [("q/r", "directory"), ("q/r/x", "file"), ("q/r/y", "file")]
    entry = box.files("stat", path="p/b").ok()["entry"]
    assert (entry["size_bytes"], entry["owner_uid"], entry["link_count"]) == (11, 1000, 1)
    box.files("remove", path="p").error(409)
    box.files("remove", path="p", recursive=True).ok()
    assert box.files("remove", path="p", recursive=True).error(404)["details"] == {
        "resource": "path"
    }


def write_batch(box, files, **options):
    entries = [
        {"path": path, "data_base64": b64(data), **dict(*more)} for path, data, *more in files
    ]
    return box.files("write_batch", entries=entries, **options)


def test_a_batch_acts_like_its_writes_one_after_another(box):
    box.out("echo old > kept; chmod 750 kept; ln -s kept link")
    large = random.Random(5).randbytes(300_000)
    files = [(f"many/{n % 7}/{n}", b"%d" % n * n) for n in range(600)]
    files[300:300] = [
        ("twice", b"first"),
        ("~/twice", b"second"),
        ("twice", b" third", {"append": True}),
        ("large", large),
        ("link", b"new"),
    ]
    assert write_batch(box, files, parents=True).ok() == {"files_written": 605}
    assert [box.fetch(path).body for path in ("twice", "large", "kept", "many/4/599")] == [
        b"second third", large, b"new", b"599" * 599,
    ]  # fmt: skip
    assert box.out("find many -type f -user user | wc -l; stat -c %a kept").split() == [
        "600",
        "750",
    ]


def test_a_batch_writes_through_a_link_to_one_of_its_own_files(box):
    box.out("ln -s target link")
    write_batch(box, [("target", b"first"), ("link", b"second")]).ok()
    assert box.out("readlink link; cat target").split() == ["target", "second"]


@pytest.mark.parametrize(
    ("bad", "status"), [("/etc/passwd", 403), ("in/a/b", 409), ("in/.//a/b", 409), ("in", 400)]
)
def test_a_batch_stops_at_its_first_failure(box, bad, status):
    files = [(path, b"x") for path in ("in/a", "in/b", bad, "in/c")]
    assert write_batch(box, files, parents=True).error(status)["details"]["files_written"] == "2"
    assert box.out("ls -A in").split() == ["a", "b"]


def test_inline_sizes_are_limited(box):
    data = random.Random(3).randbytes(16 * MIB)
    box.files("write", path="big", data_base64=b64(data)).ok()
    assert box.files("read", path="big", length=16 * MIB).body == data
    box.files("write", path="big", data_base64=b64(data + b"x")).error(413)
    box.files("read", path="big", length=16 * MIB + 1).error(422)
    entries = [{"path": name, "data_base64": b64(data[: 2 * MIB])} for name in "ab"]
    box.files("write_batch", entries=entries).error(413)
    box.fetch("a").error(404)


def test_a_long_listing_says_that_it_was_cut(box):
    box.out("mkdir /dev/shm/many; cd /dev/shm/many; seq 10005 | xargs touch")
    first = box.files("list", path="/dev/shm/many").ok()
    rest = box.files("list", path="/dev/shm/many", offset=10_000).ok()
    assert (len(first["entries"]), first["truncated"], rest["truncated"]) == (10_000, True, False)
    assert {each["name"] for each in first["entries"] + rest["entries"]} == {
        str(n) for n in range(1, 10_006)
    }


def test_a_later_page_is_not_shifted_by_a_directory_that_cannot_be_searched(box):
    box.out("mkdir -p tree/a; touch tree/a/{1,2} tree/{b,c}; chmod 644 tree/a")
    page = box.files("list", path="tree", depth=3, offset=2).ok()["entries"]
    assert [each["name"] for each in page] == ["c"]


def test_a_retried_append_happens_once(box):
    for _ in range(2):
        box.files(
            "write", {"Idempotency-Key": "k"}, path="log", data_base64=b64(b"x"), append=True
        ).ok()
    assert box.fetch("log").body == b"x"


def test_concurrent_appends_lose_nothing(box):
    lines = [b"%d\n" % number for number in range(40)]
    with ThreadPoolExecutor(8) as threads:
        for reply in threads.map(
            lambda line: box.files("write", path="log", data_base64=b64(line), append=True), lines
        ):
            reply.ok()
    assert sorted(box.fetch("log").body.splitlines(True)) == sorted(lines)
    large = random.Random(4).randbytes(3 * MIB)
    box.files("write", path="large", data_base64=b64(large), append=True).ok()
    assert box.fetch("large").body == large


def test_a_watch_reports_changes(box, client):
    box.out("mkdir -p w/old")
    session = box.post("/file-watch-sessions", {"path": "w", "recursive": True}).ok()
    box.out("cd w; echo > old/a; chmod 600 old/a; mv old/a b; rm b; mkdir -p n/m")
    frames = client.events(session).frames()
    seen = []

    def until(*wanted):
        while wanted not in seen:
            if (frame := next(frames))["type"] == "file_event":
                seen.append((frame["kind"], frame["path"].removeprefix("/home/user/w/")))

    until("created", "n/m")
    assert seen[:6] == [
        ("created", "old/a"), ("modified", "old/a"), ("chmod", "old/a"),
        ("renamed", "old/a"), ("created", "b"), ("removed", "b"),
    ]  # fmt: skip
    box.put("w/n/m/upload", b"x").ok()
    until("modified", "n/m/upload")
    assert not any("space-upload" in path for _, path in seen)
    client.request("DELETE", f"{box.path}/sessions/{session['id']}").ok()
    assert list(frames)[-1]["reason"] == "revoked"
    missing = box.post("/file-watch-sessions", {"path": "missing"})
    assert missing.error(404)["details"] == {"resource": "path"}


def test_a_watch_that_falls_behind_says_so(box, client):
    session = box.post("/file-watch-sessions", {"path": "/dev/shm"}).ok()
    box.out("cd /dev/shm; seq 5000 | xargs mkdir")
    frames = client.events(session).frames()
    assert [next(frames)["type"] for _ in range(3)] == ["attached", "resync_required", "file_event"]


def test_changed_files_are_tracked(box):
    assert not box.files("modified").ok()["monitoring_enabled"]
    assert box.files("changes_enable", exclude_globs=["*.tmp"]).ok()["monitoring_enabled"]
    box.out("mkdir .git; echo > .git/index; echo > x.tmp; echo > a.py")
    first = box.files("modified", window_seconds=600).ok()
    assert [(each["path"], each["kinds"]) for each in first["files"]] == [
        ("/home/user/a.py", ["created", "modified"])
    ]
    box.out("touch b.py")
    later = box.files("modified", cursor=first["cursor"]).ok()
    assert [each["path"] for each in later["files"]] == ["/home/user/b.py"]
    assert box.files("modified", since="2999-01-01T00:00:00Z").ok()["files"] == []
    assert not box.files("changes_disable").ok()["monitoring_enabled"]


def test_an_overflow_of_tracked_changes_is_reported_once(box):
    box.files("changes_enable", roots=["/dev/shm"]).ok()
    box.out("cd /dev/shm; seq 10100 | xargs touch")
    first = eventually(lambda: (found := box.files("modified").ok())["overflowed"] and found)
    later = box.files("modified", cursor=first["cursor"]).ok()
    assert not later["overflowed"]
