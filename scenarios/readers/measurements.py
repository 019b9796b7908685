"""Serving runs, with or without what was measured, and the table that lists them."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from scenarios.parsing import validate
from scenarios.readers.datasheet import gpu_from
from scenarios.readers.models.reading import model_from
from scenarios.readers.source import read_table
from scenarios.schema.base import Amount, Count, GpuName, LlmName, Model, Positive, Share
from scenarios.tables.times import Table

UNKNOWN_PROMPT_TOKENS = 256.0  # a chat prompt, for runs that do not give theirs


class Run(Model):
    """One benchmark run, or with `arrival_s` one request of a run."""

    gpu: GpuName
    model: LlmName
    tp: Count = 1
    gpu_count: Count | None = None
    engine: str = "vllm"
    weight_dtype: int = Field(16, description="Bits")
    kv_dtype: int | None = Field(None, description="Bits")
    load: Literal["closed_loop", "poisson", "burst", "static_batch", "steady_state"] = "closed_loop"
    concurrency: Positive | None = None
    request_rate_rps: Positive | None = None
    num_requests: Positive | None = None
    input_tokens: float = Field(UNKNOWN_PROMPT_TOKENS, ge=1, le=1e8)
    output_tokens: float = Field(ge=1, le=1e8)
    length_spread: Share = Field(0, description="Each length is drawn from up to this share below the one stated")
    max_num_seqs: Count | None = None
    max_batched_tokens: Count | None = None
    kv_capacity_tokens: Positive | None = None
    gpu_memory_utilization: float | None = Field(None, gt=0, le=1)
    spec_tokens: Amount = 0
    spec_steps: Amount = 0
    spec_length: float | None = Field(None, ge=1, description="Mean tokens from a speculative step")
    prefill_workers: Amount = 0
    arrival_s: Amount | None = None
    ttft_ms: Positive | None = None
    tpot_ms: Positive | None = None
    output_tok_s: Positive | None = None

    @field_validator("weight_dtype", "kv_dtype", mode="before")
    @classmethod
    def _bits(cls, given: Any) -> int:
        found = re.search(r"(?<!\d)(32|16|8|4)(?!\d)", "16" if given == "auto" else str(given))
        if found is None:
            raise ValueError(f"{given!r} names no width; expected the like of bf16, fp8 or int4")
        return int(found[1])


NAMES = ("gpu", "model")  # whose letter case matters
WORDS = ("engine", "weight_dtype", "kv_dtype", "load")
OTHER_NAMES = {"ttft_ms": ("ttft_mean_ms",), "tpot_ms": ("tpot_mean_ms", "itl_mean_ms")}


def read_runs(path: Path) -> tuple[Table, list[Run]]:
    """A table of runs, and its rows. A GPU or a model may be a path, from the table's folder."""
    table = read_table(path, ("gpu", "model", "output_tokens"))
    columns: dict[str, list[Any]] = {}
    for field in Run.model_fields:
        name = table.first(field, *OTHER_NAMES.get(field, ()))
        if name is None:
            continue
        if field in NAMES:
            columns[field] = table.text(name).tolist()
        elif field in WORDS:
            columns[field] = table.text(name).str.lower().tolist()
        else:
            columns[field] = table.numbers(name).astype(object).fillna("").tolist()
    for field, name_from in (("gpu", gpu_from), ("model", model_from)):
        found = {text: name_from(text, path.parent) for text in set(columns[field])}
        columns[field] = [found[text] for text in columns[field]]
    runs = []
    for row, line in enumerate(table.cells.index):
        fields = {field: cells[row] for field, cells in columns.items() if cells[row] != ""}
        runs.append(validate(Run, fields, f"{path}: line {line}"))
    return table, runs
