"""Request traces: a CSV such as Azure's or Vidur's, and JSON Lines such as Mooncake's or Bailian's."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from scenarios.errors import InputError, unknown
from scenarios.files import parse_json
from scenarios.readers.source import Source
from scenarios.readers.table import Clock, Table, any_of, key, timed

RANK = 10  # JSON Lines are no JSON document, so this is asked before the formats that parse one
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


@dataclass(frozen=True)
class Trace:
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
        cached = {"trace_blocks": self.blocks, "block_tokens": self.block_tokens} if self.blocks else {}
        return {"trace": self.requests, **cached}

    @property
    def figures(self) -> dict[str, float]:
        _, prompts, outputs = zip(*self.requests)
        return {
            "input_tokens": sum(prompts),
            "output_tokens": sum(outputs),
            "mean_input_tokens": sum(prompts) / len(prompts),
            "mean_output_tokens": sum(outputs) / len(outputs),
            "max_input_tokens": max(prompts),
            "span_s": self.requests[-1][0],
        }


def read(source: Source) -> Trace | None:
    if source.columns.keys() - NAMES:
        return None
    names = NAMES | {ours: (theirs,) for ours, theirs in source.columns.items()}
    lines = source.start.startswith("{") and any(f'"{name}"' in source.start for name in names["prompt"])
    blocks: dict[int, Any] = {}
    table = _json_lines(source, blocks) if lines else source.table(lambda keys: _is_header(names, keys))
    if not table:
        return None
    own = {ours: table.first(*theirs) for ours, theirs in names.items()}
    for ours in (ours for ours in own if own[ours] is None):
        raise InputError(f"{source.path}: {unknown('column', names[ours][0], table.header)}; use --column {ours}=NAME")
    kind, unit_s, notes = _kind_and_unit(table, own["time"], lines)
    rows = pd.DataFrame({
        "at_s": table.times_s(own["time"], unit_s),
        "prompt": table.numbers(own["prompt"]),
        "output": table.numbers(own["output"]),
    })  # fmt: skip
    whole = rows.dropna()
    kept = whole[(whole.prompt >= 1) & (whole.output >= 1)].sort_values("at_s", kind="stable")
    if kept.empty:
        raise InputError(
            f"{source.path}: none of its {len(rows)} rows is a request with a time, a prompt and an output"
        )
    at_s = (kept.at_s - kept.at_s.min()).round(6)
    return Trace(
        kind=kind,
        rows=len(rows),
        requests=[(t, int(p), int(o)) for t, p, o in zip(at_s, kept.prompt, kept.output)],
        dropped=+Counter({"a missing value": len(rows) - len(whole), "no tokens": len(whole) - len(kept)}),
        ignored=[name for name in table.ignored() if name != "hash_ids" or not blocks],
        notes=notes,
        blocks=[blocks.get(line, []) for line in kept.index] if blocks else [],
        block_tokens=BLOCK_TOKENS.get(kind, 512),
    )


def _is_header(names: dict[str, tuple[str, ...]], keys: set[str]) -> bool:
    return all(any_of(own, keys) for own in names.values()) and not any_of(("gpus", "num_gpu", "num_gpus"), keys)


def _kind_and_unit(table: Table, time: str | None, lines: bool) -> tuple[str, float | None, list[str]]:
    """Two published formats share their column names and differ in their unit, so those names alone settle nothing."""
    keys, stated, cells = set(table.keys), table.unit_s(time), table.present(time)
    whole = cells.str.fullmatch(r"\d+(\.0+)?").all()
    if lines and {"chatid", "parentchatid"} <= keys:
        return "bailian_requests", stated or 1.0, []
    if lines and keys >= MOONCAKE and (whole or stated):
        return "mooncake_requests", stated or 1e-3, ["Times are read as milliseconds, as in Mooncake's."] * (not stated)
    numeric = cells.str.fullmatch(r"[\d.]+").all() and len(cells)
    if numeric and not stated and (lines or (whole and keys >= MOONCAKE)):
        table.refuse(time, cells, "could be seconds or milliseconds; give --time-unit s or --time-unit ms")
    return "azure_requests", stated, ["Times are read as seconds."] * bool(numeric and not stated)


def read_requests(path: Path, time_unit: str | None = None) -> Trace:
    trace = read(Source(path, clock=Clock(unit=time_unit)))
    if trace is None:
        raise InputError(f"{path}: found no header with the columns TIMESTAMP, ContextTokens, GeneratedTokens")
    return trace


def _json_lines(source: Source, blocks: dict[int, Any]) -> Table:
    objects = {}
    for number, line in enumerate(source.text.split("\n"), 1):
        if line.strip():
            row = objects[number] = parse_json(line, f"{source.path}: line {number}")
            if not isinstance(row, dict):
                raise InputError(f"{source.path}: line {number}: expected an object with a time and token counts")
            if ids := row.get("hash_ids"):
                if not (isinstance(ids, list) and all(re.fullmatch(r"-?\d+(\.0)?", str(own)) for own in ids)):
                    raise InputError(f"{source.path}: line {number}: hash_ids must be a list of whole numbers")
                blocks[number], row["hash_ids"] = [int(str(own).removesuffix(".0")) for own in ids], ""
    header = list({key(name): name for row in objects.values() for name in row}.values())[:200]
    rows = {number: [str(row.get(name, "")) for name in header] for number, row in objects.items()}
    return Table(source.path, header, rows, ",", clock=source.clock)
