"""Request traces: a table such as Azure's or Vidur's, and JSON Lines such as Mooncake's or Bailian's."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from scenarios.errors import InputError, unknown
from scenarios.readers.source import ColumnMap, Source
from scenarios.tables.columns import any_of
from scenarios.tables.times import Clock, Table, timed, without_placeholders

NAMES = {
    "time": timed("TIMESTAMP", "arrival", "arrived_at", "arrival_time", "time"),
    "prompt": (
        "ContextTokens", "input_length", "prompt_tokens", "input_tokens", "Request tokens", "num_prefill_tokens",
    ),
    "output": (
        "GeneratedTokens", "output_length", "output_tokens", "Response tokens", "completion_tokens",
        "num_decode_tokens",
    ),
}  # fmt: skip
MOONCAKE = {"timestamp", "inputlength", "outputlength"}
BLOCK_TOKENS = {"mooncake_requests": 512, "bailian_requests": 16}  # as each trace's authors give it
WHOLE_NUMBER = r"""["']?(-?\d+)(?:\.0)?["']?"""


@dataclass(frozen=True)
class Trace:
    """The requests of a file, and what became of its rows."""

    kind: str
    rows: int
    requests: list[tuple[float, int, int]]  # second, prompt tokens, output tokens
    dropped: Counter[str]
    ignored: list[str]
    notes: list[str]
    blocks: list[list[int]]  # each request's prefix blocks, if the trace gives them
    block_tokens: int

    @property
    def service_fields(self) -> dict[str, Any]:
        """What makes a service play it."""
        if self.blocks:
            return {"trace": self.requests, "trace_blocks": self.blocks, "block_tokens": self.block_tokens}
        return {"trace": self.requests}

    @property
    def figures(self) -> dict[str, float]:
        """Totals and means, for `import` to show."""
        _, prompts, outputs = zip(*self.requests)
        return {
            "input_tokens": sum(prompts),
            "output_tokens": sum(outputs),
            "mean_input_tokens": sum(prompts) / len(prompts),
            "mean_output_tokens": sum(outputs) / len(outputs),
            "max_input_tokens": max(prompts),
            "span_s": self.requests[-1][0],
        }


def read_requests(
    path: Path,
    columns: ColumnMap | None = None,
    day_first: bool | None = None,
    timezone: str | None = None,
    time_unit: str | None = None,
    has_options: bool = True,
) -> Trace:
    """It takes the arguments of `read_any`. Raises InputError if the file is not a trace."""
    source = Source(path, columns or {}, Clock(day_first, timezone, time_unit, has_options))
    if strangers := sorted(source.columns.keys() - NAMES):
        raise InputError(unknown("column", strangers[0], NAMES))
    trace = read(source)
    if trace is None:
        raise InputError(f"{path}: {source.why_no_header(NAMES)}")
    return trace


def read(source: Source) -> Trace | None:
    """The trace, or None if the file has no header for a time and token counts."""
    if source.columns.keys() - NAMES:
        return None
    names = NAMES | {ours: (theirs,) for ours, theirs in source.columns.items()}
    is_json = source.records is not None
    table = source.table(lambda keys: _is_header(names, keys, is_json))
    if not table:
        return None
    found = {ours: table.first(*theirs) for ours, theirs in names.items()}
    for ours in found:
        if found[ours] is None:
            advice = f"Name yours {NAMES[ours][0]}{table.or_give(f'--column {ours}=NAME')}"
            raise InputError(
                f"{source.path}: found no column for {ours} among {', '.join(table.header):.200}. {advice}"
            )
    kind, unit_s, notes = _kind_and_unit(table, found["time"], is_json)
    (at_s,) = without_placeholders(table.times_s(found["time"], unit_s))
    rows = pd.DataFrame(
        {"at_s": at_s, "prompt": table.numbers(found["prompt"]), "output": table.numbers(found["output"])}
    )
    whole = rows.dropna()
    kept = whole[(whole.prompt >= 1) & (whole.output >= 1)].sort_values("at_s", kind="stable")
    if kept.empty:
        raise InputError(
            f"{source.path}: none of its {len(rows)} rows is a request with a time, a prompt and an output"
        )
    from_first_s = (kept.at_s - kept.at_s.min()).round(6)
    blocks = _blocks(table, kept.index)
    return Trace(
        kind=kind,
        rows=len(rows),
        requests=[
            (second, int(prompt), int(output)) for second, prompt, output in zip(from_first_s, kept.prompt, kept.output)
        ],
        dropped=+Counter({"a missing value": len(rows) - len(whole), "no tokens": len(whole) - len(kept)}),
        ignored=table.ignored(),
        notes=notes,
        blocks=blocks,
        block_tokens=BLOCK_TOKENS.get(kind, 512),
    )


def _is_header(names: dict[str, tuple[str, ...]], keys: set[str], is_json: bool) -> bool:
    """A line of text may be a title, so it must have all three columns. JSON's keys are surely its header."""
    if any_of(("gpus", "num_gpu", "num_gpus"), keys):
        return False
    if is_json:
        return any_of(names["prompt"], keys)
    return all(any_of(spellings, keys) for spellings in names.values())


def _kind_and_unit(table: Table, time: str | None, is_json: bool) -> tuple[str, float | None, list[str]]:
    """Two published formats share their column names and differ in their unit, so those names alone settle nothing."""
    keys = set(table.keys)
    stated_s = table.unit_s(time)
    cells = table.present(time)
    is_whole = cells.str.fullmatch(r"\d+(\.0+)?").all()
    is_as_published = is_json or "hashids" in keys
    if is_as_published and {"chatid", "parentchatid"} <= keys:
        return "bailian_requests", stated_s or 1.0, []
    if is_as_published and keys >= MOONCAKE and stated_s:
        return "mooncake_requests", stated_s, []
    if is_as_published and keys >= MOONCAKE and is_whole:
        return "mooncake_requests", 1e-3, ["Times are read as milliseconds, as in Mooncake's."]
    if stated_s or cells.empty or not cells.str.fullmatch(r"[\d.,]+([eE][+-]?\d+)?").all():
        return "azure_requests", stated_s, []
    if is_json or (is_whole and keys >= MOONCAKE):
        advice = f"end its name in _s or _ms{table.or_give('--time-unit s or --time-unit ms')}"
        table.refuse(time, cells, f"could be seconds or milliseconds; {advice}")
    return "azure_requests", None, ["Times are read as seconds."]


def _blocks(table: Table, lines: "pd.Index[int]") -> list[list[int]]:
    """The block ids on each of these lines, or nothing if the trace gives none."""
    cells = table.present("hash_ids")
    is_list = cells.str.fullmatch(rf"\[\s*(?:{WHOLE_NUMBER}[,\s]*)*\]")
    table.refuse_any("hash_ids", ~is_list, "must be a list of whole numbers")
    blocks = [
        [int(number) for number in re.findall(WHOLE_NUMBER, cell)] for cell in cells.reindex(lines, fill_value="")
    ]
    return blocks if any(blocks) else []
