"""Times large inputs through the CLI, E2B's SDKs, MCP and the console, beside the native API."""

import base64
import io
import json
import os
import sqlite3
import sys
import tarfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from clients import JavaScript, cli, console, e2b_id, mcp, point_e2b_at
from e2b import Sandbox
from e2b.sandbox.filesystem.filesystem import WriteEntry
from product import Product
from report import Report, Target, interleave, milliseconds
from scale import new_id, suspended_copies

PARTS = {"output": 3, "files": 5, "folder": 3, "crowd": 5, "logs": 3}
OUTPUT_MIB, FILES, FOLDER_ENTRIES, LOG_ENTRIES = 100, 500, 50_000, 100_000
NATIVE = "the native API"
Action = Callable[[], object]


def compare(
    report: Report, what: str, baseline: tuple[str, Action], ways: dict[str, Action], times: float
) -> None:
    trials = [partial(milliseconds, each) for each in (baseline[1], *ways.values())]
    floor, *ours = interleave(report.rounds, *trials)
    for way, samples in zip(ways, ours, strict=True):
        report.add(f"{what}: {way}", "ms", samples, (baseline[0], floor), Target(times))


def read_pages(product: Product, path: str) -> None:
    cursor = ""
    while cursor is not None:
        cursor = product.call("GET", f"{path}?limit=1000&cursor={cursor}")["next_cursor"]


def connect(product: Product, sandbox: str) -> tuple[Sandbox, JavaScript]:
    point_e2b_at(product)
    return Sandbox.connect(e2b_id(sandbox), timeout=3600), JavaScript(sandbox)


def output(report: Report, product: Product, sandbox: str) -> None:
    product.run(sandbox, ["sh", "-c", f"seq 20000000 | head -c {OUTPUT_MIB}M > large"])

    def native() -> None:
        headers = f"{product.headers}Accept: text/event-stream\r\n"
        body = json.dumps({"command": ["cat", "large"]}).encode()
        for _ in product.http.request(f"POST /v1/sandboxes/{sandbox}/commands", headers, body):
            pass

    python, javascript = connect(product, sandbox)
    with closing(javascript):
        ways: dict[str, Action] = {
            "`space exec`": partial(cli, product, "exec", sandbox, "--", "cat", "large"),
            "E2B's Python SDK": lambda: python.commands.run("cat large", timeout=0),
            "E2B's JavaScript SDK": partial(javascript.run, "cat large"),
            "MCP": partial(mcp, product, "run_command", sandbox=sandbox, command="cat large"),
        }
        compare(report, f"{OUTPUT_MIB} MiB of output", (NATIVE, native), ways, 1.5)


def files(report: Report, product: Product, sandbox: str) -> None:
    """Each way writes the same files, over those that the last one wrote."""
    contents = {f"tree/{n % 20}/{n}": os.urandom(4 * n).hex() for n in range(FILES)}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as packing:
        for path, text in contents.items():
            (member := tarfile.TarInfo(path)).size = len(text)
            packing.addfile(member, io.BytesIO(text.encode()))
    box, key = f"/v1/sandboxes/{sandbox}", f"Authorization: Bearer {product.key}\r\n"

    def unpack() -> None:
        b"".join(product.http.request(f"PUT {box}/archive?path=.", key, archive.getvalue()))

    entries = [
        {"path": path, "data_base64": base64.b64encode(text.encode()).decode()}
        for path, text in contents.items()
    ]
    batch = {"entries": entries, "parents": True}
    listed = [WriteEntry(path=path, data=text) for path, text in contents.items()]
    unpack()
    python, javascript = connect(product, sandbox)
    with closing(javascript):
        javascript.evaluate(f"globalThis.files = {json.dumps(listed)}")
        ways: dict[str, Action] = {
            "`files:write_batch`": partial(product.call, "POST", f"{box}/files:write_batch", batch),
            "E2B's Python SDK": lambda: python.files.write_files(listed, request_timeout=0),
            "E2B's JavaScript SDK": partial(
                javascript.evaluate, "sandbox.files.write(files, patient)"
            ),
        }
        compare(report, f"Writing {FILES} files", ("one archive", unpack), ways, 2)


def folder(report: Report, product: Product, sandbox: str) -> None:
    path = "/home/user/many"
    product.run(sandbox, ["sh", "-c", f"mkdir many; cd many; seq {FOLDER_ENTRIES} | xargs touch"])

    def native(depth: int) -> None:
        body = {"path": path, "depth": depth}
        for offset in range(0, FOLDER_ENTRIES, 10_000):
            product.call("POST", f"/v1/sandboxes/{sandbox}/files:list", body | {"offset": offset})

    python, javascript = connect(product, sandbox)
    with closing(javascript):
        ways: dict[str, Action] = {
            "as a tree": partial(native, 9),
            "E2B's Python SDK": lambda: python.files.list(path, request_timeout=0),
            "E2B's JavaScript SDK": partial(
                javascript.evaluate, f"sandbox.files.list('{path}', patient)"
            ),
        }
        compare(report, f"Listing {FOLDER_ENTRIES:,} files", (NATIVE, partial(native, 1)), ways, 2)


def crowd(report: Report, product: Product, sandbox: str) -> None:
    def python() -> None:
        pages = Sandbox.list()
        while pages.has_next:
            pages.next_items()

    with suspended_copies(product):
        point_e2b_at(product)
        native = NATIVE, partial(read_pages, product, "/v1/sandboxes")
        ways: dict[str, Action] = {
            "`space ls`": partial(cli, product, "ls"),
            "`space ls --json`": partial(cli, product, "ls", "--json"),
            "E2B's Python SDK": python,
        }
        compare(report, "Listing 10,000 sandboxes", native, ways, 3)

        inspect = partial(cli, product, "inspect")
        short: dict[str, Action] = {"by the end of its id": partial(inspect, sandbox[-8:])}
        compare(report, "`space inspect`", ("by its id", partial(inspect, sandbox)), short, 2)

        with console(product) as tab:

            def show(place: str, selector: str) -> float:
                elapsed = milliseconds(partial(tab.show, place, selector))
                tab.leave()
                time.sleep(1)  # The view's last listing has ended.
                return elapsed

            floor, rows, timeline = interleave(
                report.rounds,
                partial(milliseconds, native[1]),
                partial(show, "sandboxes", "tbody tr"),
                partial(show, f"sandboxes/{sandbox}/timeline", ".timeline li"),
            )
        for view, samples in {"sandboxes": rows, "a timeline": timeline}.items():
            report.add(f"The console shows {view}", "ms", samples, (NATIVE, floor), Target(3))


def logs(report: Report, product: Product, sandbox: str) -> None:
    """The entries are put into the database while the server is stopped."""
    path, now = product.directory / "state/space.db", time.time_ns() // 1000
    with product.stopped(), closing(sqlite3.connect(path)) as database, database:
        [org] = database.execute("SELECT org_id FROM sandboxes").fetchone()
        database.executemany(
            "INSERT INTO network_log VALUES (?, ?, ?, ?, 'https', ?, 443, '203.0.113.1', 'GET', ?,"
            " 200, 1, 'allow[0]', '', '', 1, 100, 1000)",
            [(sandbox, n + 1, org, now, f"{n % 300}.test", f"/{n}") for n in range(LOG_ENTRIES)],
        )
        database.executemany(
            "INSERT INTO audit_log VALUES (?, ?, ?, '', 'key', 0, '', 'POST /v1/volumes', '', 200)",
            [(org, new_id(n).removeprefix("sbx_"), now) for n in range(LOG_ENTRIES)],
        )
    for listing, name, arguments in [
        (f"/v1/sandboxes/{sandbox}/network-log", "net log", [sandbox]),
        ("/v1/audit-log", "audit", ["-n", str(LOG_ENTRIES)]),
    ]:
        way: Action = partial(cli, product, *name.split(), *arguments)
        native = NATIVE, partial(read_pages, product, listing)
        compare(report, f"{LOG_ENTRIES:,} entries", native, {f"`space {name}`": way}, 2)


def main() -> int:
    report = Report("interfaces", __doc__, PARTS)
    parts = {"output": output, "files": files, "folder": folder, "crowd": crowd, "logs": logs}
    with Product(pool_size=0) as product:
        product.create()  # Boots the template, which MCP would not wait for.
        for part in report.parts(product.host()):
            product.delete_all()
            # MCP's tools act only on sandboxes that they have made.
            sandbox = mcp(product, "create_sandbox")["structuredContent"]["sandbox"]
            parts[part](report, product, sandbox)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
