"""LLM services: the model, its settings, its traffic and its latency target."""

from typing import Literal

from pydantic import Field

from scenarios.schema.base import (
    MAX_REQUESTS,
    Amount,
    Count,
    CountRange,
    GpuName,
    LlmName,
    Model,
    Positive,
    Share,
    Signal,
)

QuantizationTier = Literal["FP16", "INT8", "INT4"]


class Profile(Model):
    """Fitted step-cost constants, as `gpu-market serving calibrate` writes them."""

    version: Literal[1] = Field(1, description="Format version")
    credit: str = Field("", description="Where the measurements came from")
    factors: dict[str, dict[str, Positive]] = Field(
        description="Multipliers for `all`, a GPU family, an engine, or `family/engine`"
    )


class Settings(Model):
    """What a seat may change while it serves."""

    batch_cap: int = Field(128, ge=1, le=512, description="Requests that a replica runs at once")
    kv_budget_fraction: float = Field(0.9, ge=0.1, le=1, description="Share of spare memory given to the cache")
    speculation_depth: int = Field(0, ge=0, le=8, description="Draft tokens checked in each step")
    quantization_tier: QuantizationTier = Field("FP16", description="Precision of the weights")
    prefill_decode_split: bool = Field(False, description="Separate replicas for prefill and decode")
    priority_routing: bool = Field(False, description="Priority requests go first and have reserved room")


class Lengths(Model):
    """One kind of request."""

    weight: Positive = Field(1.0, description="How common it is")
    prompt_tokens: CountRange = Field((512, 512), description="Uniform")
    output_tokens: CountRange = Field((64, 192), description="Uniform")


class Hosting(Model):
    """A model on GPUs won in the market."""

    model: LlmName = Field("Llama-3-8B", description="A bundled model, or the path of a Hugging Face `config.json`")
    pool: GpuName | None = Field(None, description="Pool it runs in; the first if left out")
    tp: int = Field(1, ge=1, le=16, description="GPUs in a replica")
    max_replicas: int = Field(8, ge=1, le=1024, description="Most replicas")
    engine: Literal["vllm", "trtllm", "sglang", "tgis"] = Field("vllm", description="Whose constants to use")
    profile: Profile | None = Field(None, description="Your own constants, or the path of a profile")
    backend: Literal["per_tick", "request_level"] = Field("per_tick", description="Serving simulator")
    settings: Settings = Field(Settings(), description="Settings at the start")
    max_batched_tokens: int = Field(2048, ge=64, description="Tokens in a step; longer prompts are chunked")
    draft_acceptance: Share = Field(0.7, lt=1, description="Chance that a draft token is accepted")
    startup_s: Amount = Field(30.0, description="Before a new replica serves")
    reload_s: Amount = Field(15.0, description="Outage after a change of weights, cache size or split")
    slo_ttft_ms: Positive = Field(500.0, description="Time to first token")
    slo_tpot_ms: Positive = Field(50.0, description="Mean time per later token")
    timeout_s: Positive = Field(10.0, description="A request that has queued this long is dropped")
    prefix_caching: bool = Field(True, description="Replicas keep prompts' blocks, and skip them when they come again")
    prefix_share: Share = Field(0.0, description="Of each prompt without block ids, the part that is a shared prefix")
    prefixes: Count = Field(100, description="How many such prefixes there are, all equally common")
    block_tokens: Count = Field(16, description="Tokens for each block id")
    lengths: tuple[Lengths, ...] = Field((Lengths(),), min_length=1, max_length=16, description="Request mix")


class LongPrompt(Model):
    """One very long prompt, now and then."""

    tokens: Count = Field(description="Its length")
    every_ticks: Count = Field(description="How often")


class Service(Hosting):
    """A tenant's hosted model and the customers who pay for it."""

    requests_per_s: Signal = Field(Signal(mean=5), description="Poisson arrival rate")
    trace: tuple[tuple[Amount, Count, Count], ...] = Field(
        (),
        max_length=MAX_REQUESTS,
        description="[second, prompt, output] rows or the path of a trace; replaces the rate and lengths",
    )
    trace_blocks: tuple[tuple[int, ...], ...] = Field(
        (), max_length=MAX_REQUESTS, description="Each row's block ids; read from a trace that has them"
    )
    long_prompt: LongPrompt | None = Field(None, description="Added to the traffic")
    value_per_million_tokens: Amount = Field(0.5, description="Dollars, prompt and output, within the SLO")
    priority_share: Share = Field(0.0, description="Requests with priority")
    priority_value: Amount = Field(3.0, description="How many times more they pay")
    deployed: bool = Field(True, description="If false, it waits for a `deploy` job")
