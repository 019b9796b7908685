"""Request traces: Azure's CSV and Mooncake's JSON Lines."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from scenarios.errors import InputError
from scenarios.files import parse_json, read_text
from scenarios.readers.table import Table, any_of, count_lines, find_table

PROMPT = ("ContextTokens", "input_length", "prompt_tokens", "input_tokens", "Request tokens")
OUTPUT = ("GeneratedTokens", "output_length", "output_tokens", "Response tokens")
TIME = ("TIMESTAMP", "arrival_s")


@dataclass(frozen=True)
class Trace:
    kind: str
    rows: int
    requests: list[tuple[float, int, int]]  # second, prompt tokens, output tokens
    dropped: Counter[str]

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


def is_request_header(keys: set[str]) -> bool:
    return all(any_of(names, keys) for names in (PROMPT, OUTPUT, TIME))


def read_requests(path: Path) -> Trace:
    text = read_text(path)
    if text.lstrip().startswith("{"):
        kind, table, unit_s = "mooncake_requests", _json_lines(text, path), 1e-3
    elif found := find_table(text, path, is_request_header):
        kind, table, unit_s = "azure_requests", found, 1.0
    else:
        raise InputError(f"{path}: found no header with the columns {TIME[0]}, {PROMPT[0]}, {OUTPUT[0]}")
    rows = pd.DataFrame({
        "at_s": table.times_s(table.first(*TIME), unit_s),
        "prompt": table.numbers(table.first(*PROMPT)),
        "output": table.numbers(table.first(*OUTPUT)),
    })  # fmt: skip
    whole = rows.dropna()
    kept = whole[(whole.prompt >= 1) & (whole.output >= 1)].sort_values("at_s", kind="stable")
    if kept.empty:
        raise InputError(f"{path}: none of its {len(rows)} rows is a request with a time, a prompt and an output")
    dropped = Counter({"a missing value": len(rows) - len(whole), "no tokens": len(whole) - len(kept)})
    at_s = (kept.at_s - kept.at_s.min()).round(6)
    return Trace(kind, len(rows), [(t, int(p), int(o)) for t, p, o in zip(at_s, kept.prompt, kept.output)], +dropped)


def _json_lines(text: str, path: Path) -> Table:
    count_lines(text, path)
    header, rows = ["timestamp", "input_length", "output_length"], {}
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            row = parse_json(line, f"{path}: line {number}")
            if not isinstance(row, dict) or not row.keys() & set(header):
                raise InputError(f"{path}: line {number}: expected an object with {', '.join(header)}")
            rows[number] = [str(row.get(name, "")) for name in header]
    return Table(path, header, rows, ",")
