"""Finds the rows whose times cannot be, or contradict one another. A few are counted, and many are refused."""

import shlex
from collections.abc import Sequence

import pandas as pd

from scenarios.tables.times import Table

SKEW_S = 5.0  # by which two machines' clocks may differ
ROUNDING_S = 120.0  # times are often given to the minute
TOLERATED_SHARE = 0.1  # of a duration, for set-up that one figure holds and the other does not
# Past this share of the rows the fault is the file's, and dropping them would leave a different log.
MOST_COUNTED_SHARE = 0.05
MOST_ALWAYS_COUNTED = 1  # rows, so long as others are sound
# Hours or minutes that are read as seconds leave far less than this share of a job's run time.
LEAST_LIKELY_SHARE = 0.5

EARLY_START = "started before its submission"


def one_clock_advice(table: Table, *names: str | None) -> str:
    """What to mend where these columns' times are in an impossible order."""
    if units := table.units_read(*names):
        return f"{units}, on one clock. End each header in its unit, such as _h"
    return "both are read on one clock, so give all times in one zone"


def early_starts(
    table: Table,
    name: str | None,
    submit_s: "pd.Series[float]",
    start_s: "pd.Series[float]",
    clock_names: Sequence[str | None] = (),
) -> "pd.Series[bool]":
    """The rows that start before they were submitted. `name` is the column to blame if there are many."""
    is_early = start_s < submit_s - SKEW_S
    checked = int((start_s - submit_s).count())
    cause = f"puts the start before the submission, as in {is_early.sum():,} of {checked:,} rows"
    advice = one_clock_advice(table, *dict.fromkeys([name, *clock_names]))
    _refuse_if_many(table, name, is_early, checked, f"{cause}; {advice}")
    return is_early


def contradictions(
    table: Table,
    ours: str,
    name: str | None,
    stated_s: "pd.Series[float]",
    by_times_s: "pd.Series[float]",
    clock_names: Sequence[str | None],
) -> "pd.Series[bool]":
    """The rows in which the length of time in column `name` is not what the times in `clock_names` give."""
    rounding_s = max(ROUNDING_S, table.unit_s(name) or 0.0)
    longer_s = stated_s.where(stated_s > by_times_s, by_times_s)
    differs = (stated_s - by_times_s).abs() > rounding_s + TOLERATED_SHARE * longer_s
    if differs.any():
        checked = int((stated_s.notna() & (longer_s > rounding_s)).sum())  # shorter ones could not differ
        advice = "Remove the column that is wrong"
        if units := table.units_read(name, *clock_names):
            advice = f"{units}. End each header in its unit, such as _h"
        advice += table.or_give(
            f"--column {shlex.quote(f'{ours}={name}')} to trust it or --column {ours}= to trust the times"
        )
        cause = f"contradicts the job's times, which give {by_times_s[differs].iloc[0]:,.0f} s"
        _refuse_if_many(table, name, differs, checked, f"{cause}; {differs.sum():,} rows do. {advice}")
    return differs


def refuse_too_short(
    table: Table, name: str | None, allowed_s: "pd.Series[float]", run_name: str | None, duration_s: "pd.Series[float]"
) -> None:
    """Raises InputError if column `name` allows most jobs far less time than they take, and a unit could be why."""
    units_s = [table.counted_units_s.get(column or "", 0.0) for column in (name, run_name)]
    states_one_unit = units_s[0] == units_s[1] and units_s[0] is not None
    is_too_short = allowed_s < LEAST_LIKELY_SHARE * duration_s
    checked = (allowed_s - duration_s).count()
    if not states_one_unit and is_too_short.sum() > checked / 2:
        first = is_too_short[is_too_short].index[0]
        cause = (
            f"allows {allowed_s[first]:,.0f} s to a job whose {run_name} gives {duration_s[first]:,.0f} s, and "
            f"{is_too_short.sum():,} of {checked:,} rows are alike. The units cannot both be right: "
            f"{table.units_read(name, run_name)}. End each header in its unit, such as _h"
        )
        table.refuse_any(name, is_too_short, cause)


def _refuse_if_many(table: Table, name: str | None, is_bad: "pd.Series[bool]", checked: int, cause: str) -> None:
    bad = int(is_bad.sum())
    if bad > max(MOST_COUNTED_SHARE * checked, MOST_ALWAYS_COUNTED) or bad >= checked:
        table.refuse_any(name, is_bad, cause)
