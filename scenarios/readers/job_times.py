"""Finds the rows whose times cannot be, or contradict one another. A few are counted, and many are refused."""

import pandas as pd

from scenarios.readers.table.times import Table

SKEW_S = 5.0  # by which two machines' clocks may differ
ROUNDING_S = 120.0  # times are often given to the minute
TOLERATED_SHARE = 0.1  # of a duration, for set-up that one figure holds and the other does not
# Past this share of the rows the fault is the file's, and dropping them would leave a different log.
MOST_COUNTED_SHARE = 0.05
MOST_ALWAYS_COUNTED = 1  # rows, so long as others are sound

EARLY_START = "started before its submission"


def early_starts(
    table: Table, name: str | None, submit_s: "pd.Series[float]", start_s: "pd.Series[float]"
) -> "pd.Series[bool]":
    """The rows that start before they were submitted. `name` is the column to blame if there are many."""
    is_early = start_s < submit_s - SKEW_S
    checked = int((start_s - submit_s).count())
    cause = f"puts the start before the submission, as in {is_early.sum():,} of {checked:,} rows"
    _refuse_if_many(table, name, is_early, checked, f"{cause}; give all times in one zone")
    return is_early


def contradictions(
    table: Table, ours: str, name: str | None, stated_s: "pd.Series[float]", by_times_s: "pd.Series[float]"
) -> "pd.Series[bool]":
    """The rows in which the length of time in column `name` is not what the times give."""
    rounding_s = max(ROUNDING_S, table.unit_s(name) or 0.0)
    longer_s = stated_s.where(stated_s > by_times_s, by_times_s)
    differs = (stated_s - by_times_s).abs() > rounding_s + TOLERATED_SHARE * longer_s
    if differs.any():
        checked = int((stated_s.notna() & (longer_s > rounding_s)).sum())  # shorter ones could not differ
        cause = (
            f"contradicts the job's times, which give {by_times_s[differs].iloc[0]:,.0f} s; {differs.sum():,} rows "
            f"do. End its header in its unit, such as _h, or choose with --column {ours}={name} to trust it or "
            f"--column {ours}= to trust the times"
        )
        _refuse_if_many(table, name, differs, checked, cause)
    return differs


def _refuse_if_many(table: Table, name: str | None, is_bad: "pd.Series[bool]", checked: int, cause: str) -> None:
    bad = int(is_bad.sum())
    if bad > max(MOST_COUNTED_SHARE * checked, MOST_ALWAYS_COUNTED) or bad >= checked:
        table.refuse_any(name, is_bad, cause)
