"""scripts/layers, which scripts/lint runs on the real tree."""

import subprocess

import pytest
from harness.docs import PROJECT

SOUND = {
    "docs/architecture.md": (
        "## Source\n| `api/mcp`, `api/native` |\n| `api` |\n| `io` |\n| `base` |"
    ),
    "src/api/native/a.h": "",
    "src/base/a.h": "#include <string>",
    "src/io/a_test.cc": '#include "base/a.h"\n#include "support/results.h"',
    "src/api/mcp/a.cc": '#include "api/mcp/a.h"\n#include "api/services.h"\n#include "io/a.h"',
}


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("src/io/b.h", '#include "base/a.h"', ""),
        ("src/base/b.h", '#include "io/a.h"', "points up"),
        ("src/io/b.cc", '  # include "api/a.h"', "points up"),
        ("src/api/b.cc", '#include "api/mcp/a.h"', "points up"),
        ("src/io/deep/b.cc", "", "is in no layer"),
        ("src/base/b.h", "#include <io/a.h>", "hides a folder"),
        ("src/base/b.h", '#include "base/../io/a.h"', "leaves its folder"),
        ("src/io/b.cc", '#include "support/results.h"', "only for tests"),
        ("src/api/mcp/b.cc", '#include "api/native/a.h"', "points sideways"),
        ("src/api/mcp/b.cc", "guest.Call(wire::Sync{});", "goes around guest_io"),
        ("src/new/b.cc", "", "is in no layer"),
    ],
)
def test_includes_only_point_down(tmp_path, name, text, complaint):
    for path, content in {**SOUND, name: text}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(content + "\n")
    result = subprocess.run([PROJECT / "scripts/layers", tmp_path], capture_output=True, text=True)
    assert result.returncode == bool(complaint), result.stderr
    assert complaint in result.stderr
