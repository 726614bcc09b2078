import asyncio
import base64
from collections.abc import Iterator

import httpx
import pytest
from e2b import TimeoutException
from e2b_code_interpreter import AsyncSandbox, Execution, OutputMessage, Sandbox
from e2b_code_interpreter.charts import LineChart
from support import BASELINE, LOOPBACK, newer_client

pytestmark = pytest.mark.skipif(
    BASELINE and bool(LOOPBACK), reason="e2b-code-interpreter 2.6.2 speaks only HTTPS"
)

DRAW = "import random, numpy; print(random.random(), numpy.random.random())"


@pytest.fixture(scope="module")
def notebook() -> Iterator[Sandbox]:
    with Sandbox.create(timeout=3600, envs={"SHARED": "sandbox"}) as made:
        yield made


def printed(execution: Execution) -> str:
    assert execution.error is None, execution.error
    return "".join(execution.logs.stdout)


@pytest.mark.smoke
def test_state_persists_between_cells(notebook: Sandbox) -> None:
    lines: list[OutputMessage] = []
    code = "import sys; kept = 20; print('é€'); print('err', file=sys.stderr)"
    first = notebook.run_code(code, on_stdout=lines.append)
    assert (printed(first), "".join(first.logs.stderr)) == ("é€\n", "err\n")
    assert "".join(each.line for each in lines) == "é€\n"
    second = notebook.run_code("kept * 2 + 2")
    assert (second.text, second.execution_count) == ("42", (first.execution_count or 0) + 1)


def test_a_cell_has_the_sandboxs_environment_and_its_own(notebook: Sandbox) -> None:
    code = "import os; print(os.getcwd(), *map(os.getenv, ['SHARED', 'CELL', 'E2B_SANDBOX_ID']))"
    own = printed(notebook.run_code(code, envs={"CELL": "cell"})).split()
    assert own == ["/home/user", "sandbox", "cell", notebook.sandbox_id]
    assert printed(notebook.run_code(code)).split()[2] == "None"


def test_a_traceback(notebook: Sandbox) -> None:
    error = notebook.run_code("def halve(n): return n / 0\nhalve(1)").error
    assert error is not None
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "halve" in error.traceback


def test_a_table_and_a_chart(notebook: Sandbox) -> None:
    [table] = notebook.run_code("import pandas; pandas.DataFrame({'a': [1, 2]})").results
    assert (table.data, "<table" in (table.html or "")) == ({"a": [1, 2]}, True)

    plot = "import matplotlib.pyplot as plt; plt.plot([1, 2], [3, 4]); plt.title('Up'); plt.show()"
    [figure] = notebook.run_code(plot).results
    assert base64.b64decode(figure.png or "").startswith(b"\x89PNG")
    assert isinstance(figure.chart, LineChart)
    points = [tuple(point) for point in figure.chart.elements[0].points]
    assert (figure.chart.title, points) == ("Up", [(1, 3), (2, 4)])


def test_an_interrupt_keeps_the_variables(notebook: Sandbox) -> None:
    notebook.run_code("turns = 0")
    with pytest.raises(TimeoutException):
        notebook.run_code("while True: turns += 1", timeout=1)
    assert notebook.run_code("turns > 0").text == "True"


def test_bash(notebook: Sandbox) -> None:
    notebook.run_code("word=kept", language="bash")
    assert printed(notebook.run_code("echo $word $SHARED", language="bash")) == "kept sandbox\n"


@pytest.mark.slow
def test_contexts_are_separate(notebook: Sandbox) -> None:
    notebook.run_code("outer = 1")
    context = notebook.create_code_context(cwd="/tmp")
    code = "import os; print(os.getcwd(), 'outer' in globals())"
    assert printed(notebook.run_code(code, context=context)) == "/tmp False\n"
    assert context.id in [each.id for each in notebook.list_code_contexts()]
    notebook.remove_code_context(context)
    assert context.id not in [each.id for each in notebook.list_code_contexts()]


@pytest.mark.smoke
def test_new_sandboxes_draw_different_numbers() -> None:
    async def draw() -> list[str]:
        async with await AsyncSandbox.create() as sandbox:
            return printed(await sandbox.run_code(DRAW)).split()

    async def twice() -> set[str]:
        first, second = await asyncio.gather(draw(), draw())
        return {*first, *second}

    assert len(asyncio.run(twice())) == 4


@newer_client
def test_a_fork_has_the_variables_but_draws_different_numbers(notebook: Sandbox) -> None:
    notebook.run_code("inherited = 7; " + DRAW)
    [child] = notebook.fork()
    assert isinstance(child, Sandbox)
    with child:
        drawn = [printed(each.run_code(DRAW)).split() for each in (notebook, child)]
        assert len({*drawn[0], *drawn[1]}) == 4
        assert child.run_code("inherited").text == "7"


def test_a_cell_needs_more_than_the_sandboxs_id(notebook: Sandbox) -> None:
    host = notebook.get_host(49999)
    with httpx.Client(base_url=LOOPBACK or f"https://{host}", headers={"Host": host}) as stranger:
        assert stranger.get("/health").status_code == 200
        assert stranger.post("/execute", json={"code": "1"}).status_code == 401
        assert stranger.get("/contexts", headers={"Origin": "http://other.test"}).status_code == 401
