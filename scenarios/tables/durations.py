"""Durations that state their own unit: in words as 3h12m, in ISO 8601 as PT3H12M, or as a spreadsheet's date."""

import pandas as pd

from scenarios.units import DAY_S

UNIT_WORDS = (
    "weeks?|w|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s|milliseconds?|ms|microseconds?|us|nanoseconds?|ns"
)
NUMBER = r"\d+(?:\.\d+)?"
WORDED = rf"(?:{NUMBER} ?(?:{UNIT_WORDS}) ?)+"
# Without years and months, which have no fixed length.
ISO = rf"P(?:{NUMBER}W)?(?:{NUMBER}D)?(?:T(?:{NUMBER}H)?(?:{NUMBER}M)?(?:{NUMBER}S)?)?"
# A spreadsheet counts days from 1900, or on old Macs from 1904, so it stores 30 hours as a time in that year.
SPREADSHEET_DATE = r"190[04]-\d\d-\d\d(?: [\d:.]+)?"


def worded_durations_s(cells: "pd.Series[str]") -> "pd.Series[float]":
    """The seconds of each cell that is a duration in words or in ISO 8601. The others give NaN."""
    cells = cells.str.replace(r"(\d),(\d\d?) ?([A-Za-z])", r"\1.\2\3", regex=True)  # a decimal comma
    cells = cells.where(~cells.str.fullmatch(ISO), cells.str.replace("[PT]", "", regex=True))
    cells = cells.str.lower().str.replace(r",? and |, ", " ", regex=True)
    cells = cells.where(cells.str.fullmatch(WORDED))
    for ours, in_pandas in ((r"w(?:eeks?)?", "W"), (r"d(?:ays?)?", "D"), ("hrs", "h"), ("mins", "m"), ("secs", "s")):
        cells = cells.str.replace(rf"(\d) ?{ours}", rf"\1{in_pandas}", regex=True)
    return pd.to_timedelta(cells, errors="coerce").dt.total_seconds()


def spreadsheet_durations_s(cells: "pd.Series[str]") -> "pd.Series[float]":
    """The seconds of cells that match SPREADSHEET_DATE."""
    from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, to_excel

    def seconds(moment: pd.Timestamp) -> float:
        epoch = MAC_EPOCH if moment.year == MAC_EPOCH.year else WINDOWS_EPOCH
        return round(float(to_excel(moment.to_pydatetime(), epoch)) * DAY_S, 3)

    moments = pd.to_datetime(cells, format="ISO8601", errors="coerce").dropna()
    return pd.Series([seconds(moment) for moment in moments], moments.index, float).reindex(cells.index)
