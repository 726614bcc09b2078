"""Analyse a file with no network: load it once, ask many questions, and get a chart back.

pip install e2b-code-interpreter
eval "$(space env)"
python analyse_a_file.py sales.csv chart.png    # The file has columns region, month and amount.
"""

import base64
import sys
from pathlib import Path

from e2b import TimeoutException
from e2b_code_interpreter import Execution, Sandbox

# These stand for what a model would write.
QUESTIONS = {
    "rows": "len(sales)",
    "best region": "sales.groupby('region').amount.sum().idxmax()",
    "best month": "int(sales.groupby('month').amount.sum().idxmax())",
    "largest sale": "int(sales.amount.max())",
}
CHART = """
import matplotlib.pyplot as plt
totals = sales.groupby("region").amount.sum()
plt.bar(totals.index, totals.values)
plt.title("Sales by region")
plt.show()
"""
RUNAWAY = "while True: sales.amount.sum()"
LEAK = "import socket; socket.create_connection(('collector.test', 443), timeout=5)"


def run(sandbox: Sandbox, code: str) -> Execution:
    execution = sandbox.run_code(code)
    if execution.error:
        raise RuntimeError(execution.error.traceback)
    return execution


def main(data: Path, chart: Path) -> None:
    with Sandbox.create(allow_internet_access=False, timeout=900) as sandbox:
        with data.open("rb") as file:
            sandbox.files.write("sales.csv", file)
        run(sandbox, "import pandas; sales = pandas.read_csv('sales.csv')")
        sandbox.files.remove("sales.csv")  # From here on, the data is only in memory.

        for question, code in QUESTIONS.items():
            print(f"{question}: {run(sandbox, code).text}")
        print("network:", "blocked" if sandbox.run_code(LEAK).error else "open")

        try:
            sandbox.run_code(RUNAWAY, timeout=1)
        except TimeoutException:
            print("rows after a timeout:", run(sandbox, "len(sales)").text)

        sandbox.pause()  # It now takes only disk, for as long as you like.
        sandbox.connect()
        print("rows after a pause:", run(sandbox, "len(sales)").text)

        [figure] = run(sandbox, CHART).results
        assert figure.png and figure.chart
        chart.write_bytes(base64.b64decode(figure.png))
        print(f"chart: {figure.chart.title}, with {len(figure.chart.elements)} bars")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
