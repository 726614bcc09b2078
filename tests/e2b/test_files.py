import random

import httpx
import pytest
from e2b import (
    FileNotFoundException,
    FilesystemEventType,
    FileType,
    InvalidArgumentException,
    Sandbox,
)
from support import eventually, newer_client


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("octets", "gzip"), [(False, False), (True, False), (True, True)], ids=["form", "raw", "gzip"]
)
def test_round_trip(sandbox: Sandbox, folder: str, octets: bool, gzip: bool) -> None:
    for data in (random.randbytes(300_000) + b"\r\n--", b""):
        written = sandbox.files.write(f"{folder}/a b&é", data, use_octet_stream=octets, gzip=gzip)
        assert (written.name, written.path) == ("a b&é", f"{folder}/a b&é")
        assert sandbox.files.read(written.path, format="bytes", gzip=gzip) == data


def test_several_files_in_one_request(sandbox: Sandbox) -> None:
    paths = {"near/one": "/home/user/near/one", "~/two": "/home/user/two", "/far/3": "/far/3"}
    written = sandbox.files.write_files([{"path": path, "data": path} for path in paths])
    assert [each.path for each in written] == list(paths.values())
    assert [sandbox.files.read(path) for path in paths.values()] == list(paths)
    assert sandbox.files.get_info("/far").owner == "user"
    assert sandbox.files.write("own", "", user="root").path == "/root/own"
    assert sandbox.files.get_info("/root/own", user="root").owner == "root"


def test_many_files_of_mixed_sizes_keep_their_order(sandbox: Sandbox, folder: str) -> None:
    sizes = [200_000 if n % 140 == 70 else n for n in range(300)]
    paths = [f"{folder}/{n}" for n in range(len(sizes))]
    written = sandbox.files.write_files(
        [{"path": path, "data": "x" * size} for path, size in zip(paths, sizes, strict=True)]
    )
    assert [each.path for each in written] == paths
    found = {each.path: each.size for each in sandbox.files.list(folder)}
    assert found == dict(zip(paths, sizes, strict=True))


def test_entries(sandbox: Sandbox, folder: str) -> None:
    assert sandbox.files.make_dir(f"{folder}/b/deep")
    assert not sandbox.files.make_dir(f"{folder}/b")
    sandbox.files.write(f"{folder}/a", "four")
    sandbox.commands.run("ln -s a c", cwd=folder)

    file, directory, deep, link = sandbox.files.list(folder, depth=2)
    assert (file.type, file.size, file.mode) == (FileType.FILE, 4, 0o644)
    assert (file.permissions, file.owner, file.group) == ("-rw-r--r--", "user", "user")
    assert (directory.type, directory.permissions) == (FileType.DIR, "drwxr-xr-x")
    assert (deep.path, link.symlink_target) == (f"{folder}/b/deep", f"{folder}/a")
    assert [each.name for each in sandbox.files.list(folder)] == ["a", "b", "c"]

    assert sandbox.files.rename(f"{folder}/a", f"{folder}/new/a").path == f"{folder}/new/a"
    assert sandbox.files.read(f"{folder}/new/a") == "four"
    sandbox.files.remove(folder)
    assert not sandbox.files.exists(folder)
    sandbox.files.remove(folder)


def test_wrong_paths(sandbox: Sandbox) -> None:
    for call in (sandbox.files.read, sandbox.files.get_info, sandbox.files.list):
        with pytest.raises(FileNotFoundException):
            call("missing")
    with pytest.raises(FileNotFoundException):
        sandbox.files.watch_dir("missing")
    with pytest.raises(InvalidArgumentException):
        sandbox.files.read("/tmp")
    with pytest.raises(InvalidArgumentException):
        sandbox.files.make_dir("/etc/passwd")


@newer_client
def test_metadata_follows_a_file_until_it_is_overwritten(sandbox: Sandbox, folder: str) -> None:
    assert sandbox.files.write(f"{folder}/a", "", metadata={"By": "me"}).metadata == {"by": "me"}
    assert sandbox.files.rename(f"{folder}/a", f"{folder}/b").metadata == {"by": "me"}
    sandbox.files.write(f"{folder}/b", "")
    assert not sandbox.files.get_info(f"{folder}/b").metadata


def test_a_watch_is_polled(sandbox: Sandbox, folder: str) -> None:
    sandbox.files.make_dir(f"{folder}/inner")
    watch = sandbox.files.watch_dir(folder, recursive=True)
    seen: list[tuple[FilesystemEventType, str]] = []

    def saw(kind: FilesystemEventType) -> bool:
        seen.extend((each.type, each.name) for each in watch.get_new_events())
        return (kind, "inner/file") in seen

    sandbox.files.write(f"{folder}/inner/file", "text")
    eventually(lambda: saw(FilesystemEventType.WRITE))
    sandbox.files.remove(f"{folder}/inner/file")
    eventually(lambda: saw(FilesystemEventType.REMOVE))
    watch.stop()
    assert {name for _, name in seen} == {"inner/file"}  # Not the upload's temporary file.


@pytest.mark.smoke
def test_a_signed_url_does_only_what_was_signed(sandbox: Sandbox, folder: str) -> None:
    path = f"{folder}/signed"
    upload = sandbox.upload_url(path, use_signature_expiration=600)
    reply = httpx.post(upload, files={"file": b"by URL"}, timeout=60)
    assert reply.json() == [{"name": "signed", "path": path, "type": "file"}]
    download = sandbox.download_url(path)
    assert httpx.get(download, timeout=60).text == "by URL"

    other_path = httpx.URL(download).copy_set_param("path", "/etc/passwd")
    other_user = httpx.URL(download).copy_set_param("username", "root")
    unsigned = httpx.URL(download).copy_remove_param("signature")
    for refused in (upload, other_path, other_user, unsigned):
        assert httpx.get(refused).status_code == 401, refused
    assert httpx.post(download, files={"file": b"forged"}).status_code == 401
    assert sandbox.files.read(path) == "by URL"

    expired = httpx.get(sandbox.download_url(path, use_signature_expiration=-10))
    assert expired.json() == {"code": 401, "message": "signature is already expired"}
