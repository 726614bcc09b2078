import base64
import tempfile
import time
from pathlib import Path

import pytest
from interpreter_service import Service, finish, read_until


@pytest.fixture(scope="module")
def service():
    with tempfile.TemporaryDirectory() as directory:  # Short enough for a socket's path.
        started = Service(Path(directory))
        yield started
        started.process.kill()
        started.process.wait()


@pytest.mark.parametrize(("language", "names"), [("python", "%who"), ("bash", "jobs")])
def test_warming_leaves_no_trace(service, language, names):
    first = service.run(names, language=language)
    assert first.execution_count == 1 and "plt" not in "".join(first.logs.stdout)
    assert service.run("", language=language).execution_count == 2


def test_state_output_and_errors(service):
    assert service.run("x = 20").results == []
    execution = service.run("import sys; print('é€'); print('no', file=sys.stderr); x + 22")
    assert (execution.logs.stdout, execution.logs.stderr) == (["é€\n"], ["no\n"])
    assert execution.text == "42"
    assert service.run("'quoted'").text == "quoted"
    assert service.run("import asyncio; await asyncio.sleep(0, 7)").text == "7"
    error = service.run("def fails(): return {}['key']\nfails()").error
    assert (error.name, error.value) == ("KeyError", "'key'")
    assert "def fails()" in error.traceback and "\x1b" not in error.traceback
    assert service.run("input()").error.name == "StdinNotImplementedError"


def test_programs_output_arrives_with_its_cell(service):
    for number in range(20):
        assert service.out(f"import os; os.system('echo {number}')") == f"{number}\n"
    assert service.out("!pwd").strip() == str(service.home)
    code = "import subprocess, sys; subprocess.run(['echo', 'a'], stdout=sys.stdout)"
    assert service.out(code) == "a\n"
    code = "import multiprocessing\ndef twice(n): return 2 * n\n"
    code += "with multiprocessing.Pool(2) as pool: print(pool.map(twice, [1, 2]))"
    assert service.out(code) == "[2, 4]\n"
    service.out("import concurrent.futures as f; threads = f.ThreadPoolExecutor(1)")
    for _ in range(2):
        assert service.out("threads.submit(print, 'b').result()") == "b\n"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "for n in range(1, 3001): print(f'{n:04000}', flush=True)"),
        ("bash", "seq -f %04000g 3000"),
    ],
)
def test_a_slow_reader_loses_nothing(service, language, code):
    response = service.begin(code, language=language).getresponse()
    time.sleep(2)
    lines = "".join(finish(response).logs.stdout).split()
    assert list(map(int, lines)) == list(range(1, 3001))


def test_tables_and_other_formats(service):
    [table] = service.run(
        "import pandas as pd\n"
        "pd.DataFrame({'n': [1e-30, None], 7: pd.to_datetime(['2024-01-02', None]), 'i': [1, 2]})"
    ).results
    assert table.data == {"n": [1e-30, None], "7": ["2024-01-02T00:00:00", None], "i": [1, 2]}
    assert "<table" in table.html and table.is_main_result and not table.extra
    [large] = service.run("pd.DataFrame({'n': range(300_000)})").results
    assert large.formats() == ["text", "html"]
    assert service.run("{'a': [1, None]}").results[0].json == {"a": [1, None]}
    assert service.run("[object]").results[0].formats() == ["text"]
    [shown] = service.run("display({'text/latex': 'x', 'a/b': 'c'}, raw=True)").results
    assert (shown.latex, shown.extra, shown.is_main_result) == ("x", {"a/b": "c"}, False)


def chart(service, code):
    prelude = "import matplotlib.pyplot as plt, pandas as pd, datetime as dt\n"
    execution = service.run(f"{prelude}{code}\nplt.show()")
    assert execution.error is None
    [result] = execution.results
    assert base64.b64decode(result.png).startswith(b"\x89PNG") and not result.extra
    return result.chart


def test_line_charts(service):
    line = chart(
        service,
        "plt.plot([1, 2, 3], [10, float('nan'), 1000], label='a'); plt.axhline(5); plt.grid()\n"
        "plt.yscale('log'); plt.title('T'); plt.xlabel('Time (s)'); plt.ylabel('Size')",
    )
    assert (line.type, line.title, line.x_scale, line.y_scale) == ("line", "T", "linear", "log")
    assert (line.x_label, line.x_unit, line.y_label, line.y_unit) == ("Time (s)", "s", "Size", None)
    assert [(e.label, e.points) for e in line.elements] == [("a", [(1, 10), (3, 1000)])]
    assert len(line.x_ticks) == len(line.x_tick_labels) > 0

    named = chart(service, "plt.plot([dt.date(2024, 1, 1), dt.date(2024, 1, 9)], ['lo', 'hi'])")
    assert (named.x_scale, named.y_scale) == ("datetime", "categorical")
    assert named.elements[0].points[1] == ("2024-01-09T00:00:00+00:00", "hi")
    months = chart(
        service, "pd.Series([1, 2, 3], pd.date_range('2024', periods=3, freq='MS')).plot()"
    )
    assert months.elements[0].points[2] == ("2024-03-01T00:00:00", 3)


@pytest.mark.parametrize("kind", ["bar", "barh"])
def test_bar_charts(service, kind):
    bars = chart(service, f"plt.{kind}(['a', 'b'], [3, -4])")
    assert [(e.label, e.value) for e in bars.elements] == [("a", 3), ("b", -4)]
    bars = chart(service, f"pd.DataFrame({{'p': [1, 2], 'q': [3, 4]}}, ['a', 'b']).plot.{kind}()")
    assert [(e.group, e.label, e.value) for e in bars.elements] == [
        ("p", "a", 1), ("p", "b", 2), ("q", "a", 3), ("q", "b", 4),
    ]  # fmt: skip


@pytest.mark.parametrize(
    "options",
    [
        "",
        "patch_artist=True, showmeans=True",
        "orientation='horizontal', notch=True, showcaps=False",
    ],
)
def test_box_charts(service, options):
    data = "[[1, 2, 3, 4, 5], [10, 11, 12, 13, 99], [7, 7, 7]]"
    boxes = chart(service, f"plt.boxplot({data}, tick_labels=['a', 'b', 'c'], {options})")
    assert [
        (e.label, e.min, e.first_quartile, e.median, e.third_quartile, e.max, e.outliers)
        for e in boxes.elements
    ] == [("a", 1, 2, 3, 4, 5, []), ("b", 10, 11, 12, 13, 13, [99]), ("c", 7, 7, 7, 7, 7, [])]


def test_several_charts_in_one_figure(service):
    several = chart(
        service,
        "figure, (a, b, c, d) = plt.subplots(4); figure.suptitle('All')\n"
        "a.pie([3, 1], labels=['x', 'y']); figure.colorbar(b.scatter([1], [2], c=[3]))\n"
        "c.hist([0, 0, 4], bins=2); d.imshow([[1]])",
    )
    pie, scatter, histogram, picture = several.elements
    assert (several.type, several.title, picture.type) == ("superchart", "All", "unknown")
    assert [(e.label, e.angle, e.radius) for e in pie.elements] == [("x", 270, 1), ("y", 90, 1)]
    assert (scatter.type, scatter.elements[0].points) == ("scatter", [(1, 2)])
    assert [(e.label, e.value) for e in histogram.elements] == [("1", 2), ("3", 1)]


def test_bash(service):
    def bash(code):
        return service.run(code, language="bash")

    assert bash("x=5; twice() { echo $1$1; }; mkdir -p sub; cd sub; PS1=prompt").error is None
    execution = bash("twice $x; basename $PWD; echo no >&2; cat; cat <<END\nhi!\nEND\n(exit 3)")
    assert "".join(execution.logs.stdout) == "55\nsub\nhi!\n"
    assert execution.logs.stderr == ["no\n"]
    assert (execution.error.name, execution.error.value) == ("ExitStatus", "3")
    assert bash("if then '").error.value == "2"
    execution = bash("sleep 100 &\necho $x")
    assert (execution.logs.stdout, execution.logs.stderr) == (["5\n"], [])
    assert bash("exit 4").error.name == "ShellExited"
    assert bash("echo ${x-gone}").logs.stdout == ["gone\n"]


@pytest.mark.parametrize(
    ("language", "show", "assign"),
    [
        (
            "python",
            "import os; print(os.getenv('A'), os.getenv('B', '-'))",
            "os.environ['A'] = 'own'",
        ),
        ("bash", 'sh -c \'echo "$A" "${B--}"\'', "A=own"),
    ],
)
def test_variables(service, language, show, assign):
    service.identify(A="box")
    assert service.out(show, language=language) == "box -\n"
    odd = "'$x\"\n=é"
    assert service.out(show, language=language, env_vars={"A": "1", "B": odd}) == f"1 {odd}\n"
    assert service.out(show, language=language, env_vars=None) == "box -\n"
    service.out(assign, language=language)
    service.identify(A="box", B="fork")
    assert service.out(show, language=language) == "own fork\n"
    service.identify()


def test_a_new_identity_reseeds_unless_the_user_has(service):
    def draws_repeat(forked):
        """A copy of each generator predicts what a clone with the same state would draw."""
        service.out(
            "a = random.Random(); a.setstate(random.getstate())\n"
            "b = np.random.RandomState(); b.set_state(np.random.get_state())",
        )
        if forked:
            service.identify()
        code = "[a.random() == random.random(), b.rand() == np.random.rand()]"
        return service.run(code).results[0].json

    for code, forked, expected in (
        ("import random, numpy as np", False, [True, True]),
        ("", True, [False, False]),
        ("from random import seed; seed(0)", True, [True, False]),
        ("random.seed(); np.random.seed(seed=0)", True, [False, True]),
    ):
        service.out(code)
        assert draws_repeat(forked) == expected


@pytest.mark.parametrize(
    ("language", "endless", "show"),
    [
        ("python", "import time; kept = 1; print('begun', flush=True); time.sleep(300)", None),
        ("python", "kept = 1\nwhile True: print('begun')", None),
        ("bash", "kept=1; f() { sleep 300; }; while :; do echo begun; f; done", "echo $kept$V"),
        ("bash", "kept=1; yes begun", "echo $kept$V"),
    ],
)
def test_a_disconnect_interrupts_and_keeps_variables(service, language, endless, show):
    response = service.begin(endless, language=language, env_vars={"V": "x"}).getresponse()
    read_until(response, "begun")
    waiting = service.begin("kept=2", language=language)
    time.sleep(0.5)
    waiting.close()
    time.sleep(0.2)
    response.close()
    show = show or "import os; print(kept, os.getenv('V', ''), sep='')"
    assert service.out(show, language=language) == "1\n"


def test_contexts_are_apart_and_can_be_restarted_and_removed(service):
    _, context = service.call("POST", "/contexts", {"language": "Python", "cwd": "/usr"})
    assert service.call("GET", "/contexts")[1][-1] == context
    own, path = {"context_id": context["id"]}, f"/contexts/{context['id']}"
    assert service.out("import os; mine = 1; print(os.getcwd())", **own) == "/usr\n"
    assert service.run("mine").error.name == "NameError"

    response = service.begin("print('begun', flush=True)\nwhile True: pass", **own).getresponse()
    read_until(response, "begun")
    assert service.call("POST", f"{path}/restart")[0] == 204
    assert "restarted" in finish(response).error.value
    assert service.run("mine", **own).error.name == "NameError"

    error = service.run("import os; os._exit(9)", **own).error
    assert error.name == "DeadKernelError" and "status 9" in error.value
    assert service.run("1 + 1", **own).text == "2"
    assert service.call("DELETE", path)[0] == 204
    assert service.call("DELETE", path)[0] == 404
    assert context not in service.call("GET", "/contexts")[1]


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/execute", b"{", 400, "JSON object"),
        ("/execute", [], 400, "JSON object"),
        ("/execute", {}, 400, "code"),
        ("/execute", {"code": "\ud800"}, 400, "Unicode"),
        ("/execute", {"code": "", "language": "js"}, 400, "not supported"),
        ("/execute", {"code": "", "language": "bash", "context_id": "a"}, 400, "not both"),
        ("/execute", {"code": "", "context_id": "a"}, 404, "no context"),
        ("/execute", {"code": "", "env_vars": {"A": 1}}, 400, "env_vars"),
        ("/execute", {"code": "", "env_vars": {"A=": ""}}, 400, "env_vars"),
        ("/contexts", {"cwd": "/missing"}, 400, "not a directory"),
        ("/contexts/a/restart", None, 404, "no context"),
        ("/other", None, 404, "no such route"),
        ("/health", None, 405, "Not Allowed"),
    ],
)
def test_bad_input(service, path, body, status, words):
    answered, error = service.call("POST", path, body)
    assert (answered, error["code"]) == (status, status) and words in error["message"]
