"""Serving runs, with or without what was measured: a CSV, or the result file of `vllm bench serve`."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from scenarios.errors import InputError
from scenarios.files import read_text
from scenarios.hardware import LLMS
from scenarios.loading import validate
from scenarios.readers.own_hardware import gpu_from, model_from
from scenarios.readers.table import Table, key, read_table
from scenarios.schema.base import Amount, Count, GpuName, LlmName, Model, Positive, Share

OTHER_MODEL_NAMES = {"Llama-2-7B": "Llama-7B", "Llama-2-13B": "Llama-13B"}
# In a checkpoint's name. A stated width comes before a method's usual one.
WIDTHS = (
    (r"(?<![a-z])w(?:fp|int)?8a|(?:fp|int)8|(?<!\d)8[-_]?bit|q8_", 8),
    (r"(?<![a-z])w(?:fp|int)?4a|(?:fp|int|nf)4|(?<!\d)4[-_]?bit|q4_", 4),
    (r"b?f(?:p|loat)?16", 16),
    (r"awq|gptq|gpt-oss", 4),
)
UNKNOWN_PROMPT_TOKENS = 256.0  # a chat prompt, for runs that do not give theirs
INFERENCEMAX_SPREAD = 0.2  # that benchmark's recipes state upper limits, and draw from 80% of them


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
    for field, named in (("gpu", gpu_from), ("model", model_from)):
        found = {text: named(text, path.parent) for text in set(columns.get(field, ()))}
        columns[field] = [found[text] for text in columns.get(field, ())] or [""] * len(table.cells)
    if "length_spread" not in columns and (source := table.first("source")):
        columns["length_spread"] = (INFERENCEMAX_SPREAD * (table.text(source).str.lower() == "inferencemax")).tolist()
    runs = []
    for row, line in enumerate(table.cells.index):
        fields = {
            field: cells[row] for field, cells in columns.items() if cells[row] != "" and cells[row] == cells[row]
        }
        runs.append(validate(Run, fields, f"{path}: line {line}"))
    return table, runs


def read_vllm_result(path: Path, deployment: Mapping[str, Any]) -> Run:
    """The first of `read_vllm_results`."""
    return read_vllm_results(path, deployment)[0]


def read_vllm_results(path: Path, deployment: Mapping[str, Any]) -> list[Run]:
    """One run, or with vLLM's `--append-result` several. `deployment` gives the gpu, and what else they lack."""
    text, runs, at = read_text(path).strip(), list[Run](), 0
    while at < len(text) or not runs:
        try:
            result, at = json.JSONDecoder().raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not valid JSON: {error}") from None
        runs.append(_vllm_run(result, f"{path}, run {len(runs) + 1}" if runs else str(path), deployment))
        while text[at : at + 1].isspace():
            at += 1
    return runs


def _unmodelled(result: Any) -> str:
    if result.get("ramp_up_strategy"):
        return "its rate ramps up, so its means mix many loads; measure at a steady rate"
    if result.get("burstiness") not in (None, 1) and float(result["request_rate"]) != float("inf"):
        return "its arrivals are not Poisson; measure with --burstiness 1"
    if result["completed"] < 0.95 * (result.get("num_prompts") or 0):
        return "over 5% of its requests failed, so its means are those of the lucky ones"
    return ""


def _vllm_run(result: Any, path: str, deployment: Mapping[str, Any]) -> Run:
    if "gpu" not in deployment:
        raise InputError(f"{path}: vLLM's results do not name the hardware; give --gpu, and --tp if it is not 1")
    try:
        done, rate, model_id = result["completed"], float(result["request_rate"]), str(result["model_id"])
        clients, drafts, why = result.get("max_concurrency"), result.get("spec_decode_num_drafts"), _unmodelled(result)
        fields = {
            "model": _model_named(model_id),
            "weight_dtype": next((bits for words, bits in WIDTHS if re.search(words, model_id, re.I)), 16),
            "spec_tokens": round(result["spec_decode_draft_tokens"] / drafts) if drafts else 0,
            "spec_length": result.get("spec_decode_acceptance_length") if drafts else None,
            "load": "poisson" if rate != float("inf") else "closed_loop" if clients else "burst",
            "request_rate_rps": None if rate == float("inf") else rate,
            "concurrency": clients,
            "num_requests": done,
            "input_tokens": result["total_input_tokens"] / done,
            "output_tokens": result["total_output_tokens"] / done,
            "ttft_ms": result.get("mean_ttft_ms"),
            "tpot_ms": result.get("mean_tpot_ms") or None,
            "output_tok_s": result["output_throughput"],
        }
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"{path}: not a complete result of `vllm bench serve`: {error!r}") from None
    if why:
        raise InputError(f"{path}: {why}")
    return validate(Run, fields | dict(deployment), path)


def _model_named(model_id: str) -> str:
    """Point releases share a shape: Meta-Llama-3.1-8B-Instruct is Llama-3-8B."""
    spellings = (key(model_id), key(re.sub(r"(\d)\.\d", r"\1", model_id)))
    names = dict(zip(LLMS, LLMS)) | OTHER_MODEL_NAMES
    return next((own for name, own in names.items() if any(key(name) in spelling for spelling in spellings)), model_id)
