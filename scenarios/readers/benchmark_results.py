"""The JSON results of `vllm bench serve` and of AIPerf, as runs."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from scenarios.errors import InputError
from scenarios.files import read_text
from scenarios.models import is_model_name, llm_named
from scenarios.parsing import validate
from scenarios.readers.measurements import Run
from scenarios.readers.models.checkpoint_names import bundled_model_of, weight_bits_of
from scenarios.schema.base import Amount, Count, Model, Positive

MOST_FAILED_SHARE = 0.05
# Of the requests that a run allowed at once, the least share that is open on average if none was held back by a clock.
LEAST_OPEN_IN_A_BURST = 0.04
LEAST_OPEN_IN_A_LOOP = 0.4
SEVERAL_ROUNDS = 4  # requests for each client, after which a loop's start and end hardly count
MILLISECONDS = {"ms": 1.0, "s": 1e3, "sec": 1e3, "us": 1e-3, "ns": 1e-6}


@dataclass
class Results:
    """A file's runs, and a sentence for each thing that was inferred from a name."""

    runs: list[Run] = field(default_factory=list)
    inferred: list[str] = field(default_factory=list)


class _Result(Model):
    """What is used of one result, under vLLM's names."""

    model_config = ConfigDict(extra="ignore")
    model_id: str
    completed: Count
    failed: Amount | None = None
    num_prompts: Amount = 0
    request_rate: float = Field(gt=0, allow_inf_nan=True)
    burstiness: float = Field(1.0, allow_inf_nan=True)
    ramp_up_strategy: str = ""
    max_concurrency: Count | None = None
    max_concurrent_requests: Amount | None = None
    duration: Positive | None = None
    total_input_tokens: Positive
    total_output_tokens: Positive
    output_throughput: Positive
    mean_ttft_ms: Amount | None = None
    mean_tpot_ms: Amount | None = None
    spec_decode_num_drafts: Amount = 0
    spec_decode_draft_tokens: Amount = 0
    spec_decode_acceptance_length: float | None = None


def is_result_file(path: Path) -> bool:
    """Whether it is a benchmark's own JSON, and not a table of runs in JSON Lines."""
    if not {".json", ".jsonl"} & {suffix.lower() for suffix in path.suffixes}:
        return False
    first = _documents(path)[0]
    return not (isinstance(first, dict) and first.keys() >= {"gpu", "model", "output_tokens"})


def read_results(path: Path, deployment: Mapping[str, Any]) -> Results:
    """One run, or with vLLM's `--append-result` several. `deployment` gives the gpu, and what else they lack."""
    if "gpu" not in deployment:
        raise InputError(f"{path}: its results do not name the hardware; give --gpu, and --tp if it is not 1")
    found = Results()
    for number, document in enumerate(_documents(path), 1):
        source = f"{path}, run {number}" if number > 1 else str(path)
        if not isinstance(document, dict) or not document.keys() & {"completed", "request_count"}:
            raise InputError(f"{source}: not a result of `vllm bench serve` or AIPerf; give the runs as a CSV instead")
        if "request_count" in document:
            document = _from_aiperf(document, source)
        result = validate(_Result, {name: value for name, value in document.items() if value is not None}, source)
        if reason := _why_unusable(result):
            raise InputError(f"{source}: {reason}")
        fields = _run_fields(result) | _model_fields(result.model_id, deployment, source, found.inferred)
        found.runs.append(validate(Run, fields | dict(deployment), source))
    return found


def _documents(path: Path) -> list[Any]:
    """The JSON values that follow one another in a file."""
    rest = read_text(path).strip()
    documents: list[Any] = []
    while rest or not documents:
        try:
            document, end = json.JSONDecoder().raw_decode(rest)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not valid JSON: {error}") from None
        documents.append(document)
        rest = rest[end:].lstrip()
    return documents


def _from_aiperf(document: dict[str, Any], source: str) -> dict[str, Any]:
    def mean(name: str) -> float:
        return float(document[name]["avg"])

    def mean_ms(name: str) -> float | None:
        if not document.get(name):  # it streamed nothing, so it timed no token
            return None
        return mean(name) * MILLISECONDS[document[name]["unit"]]

    try:
        settings = document["input_config"]
        load = settings["loadgen"]
        is_poisson = re.search(
            "poisson", str(load.get("arrival_pattern") or load.get("request_rate_mode") or "poisson")
        )
        if (settings.get("input") or {}).get("fixed_schedule") or (load.get("request_rate") and not is_poisson):
            raise InputError(f"{source}: its requests came on a schedule; measure at a Poisson rate or a concurrency")
        completed = round(mean("request_count"))
        return {
            "model_id": settings["endpoint"]["model_names"][0],
            "completed": completed,
            "failed": mean("error_request_count") if document.get("error_request_count") else 0,
            "request_rate": load.get("request_rate") or math.inf,
            "max_concurrency": load.get("concurrency") or (None if load.get("request_rate") else 1),
            "duration": completed / mean("request_throughput"),
            "total_input_tokens": completed * mean("input_sequence_length"),
            "total_output_tokens": completed * mean("output_sequence_length"),
            "output_throughput": mean("output_token_throughput"),
            "mean_ttft_ms": mean_ms("time_to_first_token"),
            "mean_tpot_ms": mean_ms("inter_token_latency"),
        }
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{source}: this AIPerf result lacks {error}; give the runs as a CSV instead") from None


def _why_unusable(result: _Result) -> str:
    """Why its means would mislead a fit, if they would."""
    if result.ramp_up_strategy:
        return "its rate ramps up, so its means mix many loads; measure at a steady rate"
    if result.burstiness != 1 and result.request_rate != math.inf:
        return "its arrivals are not Poisson; measure with --burstiness 1"
    failed = result.num_prompts - result.completed if result.failed is None else result.failed
    if failed > MOST_FAILED_SHARE * (result.completed + failed):
        return "over 5% of its requests failed, so its means are those of the lucky ones"
    if result.request_rate == math.inf and _was_paced(result):
        return (
            "its request_rate is inf, but few requests were open at once, so they were paced, as by a timed trace; "
            "measure with --request-rate or --max-concurrency"
        )
    return ""


def _was_paced(result: _Result) -> bool:
    """With no limit on the rate, a request is sent as soon as there is room for it."""
    allowed = min(result.max_concurrency or result.completed, result.completed)
    if result.max_concurrent_requests and result.max_concurrent_requests < allowed / 2:
        return True
    if not (result.duration and result.mean_ttft_ms and result.mean_tpot_ms):
        return False
    later_tokens = result.total_output_tokens - result.completed
    open_s = (result.completed * result.mean_ttft_ms + later_tokens * result.mean_tpot_ms) / 1e3
    mean_open = open_s / result.duration  # Little's law
    if result.completed >= SEVERAL_ROUNDS * allowed:
        return mean_open < LEAST_OPEN_IN_A_LOOP * allowed
    return mean_open < LEAST_OPEN_IN_A_BURST * allowed


def _run_fields(result: _Result) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "load": "closed_loop" if result.max_concurrency else "burst",
        "concurrency": result.max_concurrency,
        "num_requests": result.completed,
        "input_tokens": result.total_input_tokens / result.completed,
        "output_tokens": result.total_output_tokens / result.completed,
        "ttft_ms": result.mean_ttft_ms or None,
        "tpot_ms": result.mean_tpot_ms or None,
        "output_tok_s": result.output_throughput,
    }
    if result.request_rate != math.inf:
        fields |= {"load": "poisson", "request_rate_rps": result.request_rate}
    if result.spec_decode_num_drafts:
        fields["spec_tokens"] = round(result.spec_decode_draft_tokens / result.spec_decode_num_drafts)
        fields["spec_length"] = result.spec_decode_acceptance_length
    return fields


def _model_fields(model_id: str, deployment: Mapping[str, Any], source: str, inferred: list[str]) -> dict[str, Any]:
    """The model and its width. What the user did not give is taken from the checkpoint's name, and noted."""
    model = deployment.get("model") or bundled_model_of(model_id)
    if model is None:
        raise InputError(f"{source}: {model_id!r:.100} is not a bundled model; give its config with --model")
    if "model" not in deployment:
        inferred.append(f"From its name, {model_id} is taken to be {model}; if it is not, give --model.")
    if "weight_dtype" in deployment or not is_model_name(model) or llm_named(model).checkpoint_bits:
        return {"model": model}
    bits = weight_bits_of(model_id)
    inferred.append(f"From its name, {model_id} is taken to have {bits}-bit weights; if not, give --weight-dtype.")
    return {"model": model, "weight_dtype": bits}
