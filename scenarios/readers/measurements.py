"""Serving runs, with or without what was measured: a CSV, or the result file of `vllm bench serve`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from scenarios.errors import InputError
from scenarios.files import parse_json, read_text
from scenarios.hardware import LLMS
from scenarios.loading import validate
from scenarios.readers.table import Table, key, read_table
from scenarios.schema.base import Amount, Count, GpuName, LlmName, Model, Positive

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
    max_num_seqs: Count | None = None
    max_batched_tokens: Count | None = None
    kv_capacity_tokens: Positive | None = None
    spec_tokens: Amount = 0
    spec_steps: Amount = 0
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


TEXT = ("gpu", "model", "engine", "weight_dtype", "kv_dtype", "load")
OTHER_NAMES = {"ttft_ms": ("ttft_mean_ms",), "tpot_ms": ("tpot_mean_ms", "itl_mean_ms")}


def read_runs(path: Path) -> tuple[Table, list[Run]]:
    table = read_table(path, ("gpu", "model", "output_tokens"))
    columns: dict[str, list[Any]] = {}
    for field in Run.model_fields:
        name = table.first(field, *OTHER_NAMES.get(field, ()))
        if name:
            text = table.text(name).str.lower() if field in TEXT[2:] else table.text(name)
            columns[field] = text.tolist() if field in TEXT else table.numbers(name).tolist()
    runs = []
    for row, line in enumerate(table.cells.index):
        fields = {
            field: cells[row] for field, cells in columns.items() if cells[row] != "" and cells[row] == cells[row]
        }
        runs.append(validate(Run, fields, f"{path}: line {line}"))
    return table, runs


def read_vllm_result(path: Path, deployment: Mapping[str, Any]) -> Run:
    """The file names no hardware, so `deployment` gives the gpu, the tp and anything else that it lacks."""
    result = parse_json(read_text(path), path)
    if "gpu" not in deployment:
        raise InputError(f"{path}: vLLM's results do not name the hardware; give --gpu, and --tp if it is not 1")
    try:
        done, rate, model_id = result["completed"], float(result["request_rate"]), str(result["model_id"])
        clients = result.get("max_concurrency")
        fields = {
            "model": _model_named(model_id),
            "weight_dtype": "4"
            if re.search("fp4|int4|awq|gptq|gpt-oss", model_id, re.I)
            else "8"
            if re.search("fp8|int8", model_id, re.I)
            else "16",
            "load": "poisson" if rate != float("inf") else "closed_loop" if clients else "burst",
            "request_rate_rps": None if rate == float("inf") else rate,
            "concurrency": clients,
            "max_num_seqs": clients,
            "num_requests": done,
            "input_tokens": result["total_input_tokens"] / done,
            "output_tokens": result["total_output_tokens"] / done,
            "ttft_ms": result.get("mean_ttft_ms"),
            "tpot_ms": result.get("mean_tpot_ms") or None,
            "output_tok_s": result["output_throughput"],
        }
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"{path}: not a complete result of `vllm bench serve`: {error!r}") from None
    return validate(Run, fields | dict(deployment), str(path))


def _model_named(model_id: str) -> str:
    """Point releases share a shape: Meta-Llama-3.1-8B-Instruct is Llama-3-8B."""
    spellings = (key(model_id), key(re.sub(r"(\d)\.\d", r"\1", model_id)))
    return next((name for name in LLMS if any(key(name) in spelling for spelling in spellings)), model_id)
