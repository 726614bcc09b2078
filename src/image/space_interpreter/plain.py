"""Single values of NumPy and pandas, as JSON has them."""

import datetime
import math
import sys

import numpy

# A table or chart with more has no data form, only its text and picture.
MAX_VALUES = 250_000

Plain = str | int | float | bool | None


def plain(value: object) -> Plain:
    """What is missing or not finite is None."""
    if isinstance(value, numpy.number | numpy.bool_):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)
