"""Gives figures, tables, lists and dicts a form that is data, beside their usual ones."""

import json
import sys
from collections.abc import Callable
from typing import Any

from IPython.core.formatters import BaseFormatter

from . import CHART_TYPE, TABLE_TYPE, VALUE_TYPE
from .plain import MAX_VALUES, plain

MAX_JSON_BYTES = 4 << 20


def is_instance(value: object, module: str, name: str) -> bool:
    """Without importing the module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def as_chart(value: Any) -> object:
    if not is_instance(value, "matplotlib.figure", "Figure"):
        return None
    from .charts import describe_figure

    return describe_figure(value)


def as_table(value: Any) -> object:
    if not is_instance(value, "pandas", "DataFrame") or value.size > MAX_VALUES:
        return None
    return {str(name): list(map(plain, column.tolist())) for name, column in value.items()}


def as_json(value: Any) -> object:
    if not isinstance(value, dict | list) or len(value) > MAX_VALUES:
        return None
    text = json.dumps(value, allow_nan=False)
    return json.loads(text) if len(text) <= MAX_JSON_BYTES else None


class DataFormatter(BaseFormatter):
    convert: Callable[[Any], object]

    def __call__(self, value: object) -> object:
        try:
            return self.convert(value)
        except Exception:  # The value has no such form, and its others must still be shown.
            return None


def install(shell: Any) -> None:
    for kind, convert in {CHART_TYPE: as_chart, TABLE_TYPE: as_table, VALUE_TYPE: as_json}.items():
        formatter = DataFormatter(parent=shell.display_formatter, format_type=kind)
        formatter.convert = convert
        shell.display_formatter.formatters[kind] = formatter
