"""The fitted constants of the step-cost model. A profile scales these starting values."""

from functools import cache
from pathlib import Path
from typing import Final

from scenarios.errors import InputError, unknown
from scenarios.schema.serving import Profile

STARTING: Final[dict[str, float]] = {
    # Excesses over the datasheet's time, so that no fit can be faster than the hardware.
    "weight_read": 0.2,  # to read the weights
    "matmul": 0.5,  # to multiply
    "quantized": 0.1,  # both again, for each halving of the weights' width
    "kv_read": 1.0,  # times the datasheet's time to read the cache, whose width is often unrecorded
    "attend": 0.03,  # and again for each query head that shares a cached one
    "link": 1.3,  # times the datasheet's time to exchange activations
    "step_ms": 0.6,  # fixed, each step
    "layer_us": 25.0,  # fixed, each layer
    "eager_us": 200.0,  # each layer, to launch a step that holds a prompt and so cannot replay a CUDA graph
    "sync_us": 12.0,  # each layer, for each doubling of the GPUs
    "sequence_us": 15.0,  # each running request in each step
    "vocab_us": 5.0,  # and again for each 100,000 words that it samples from
    "token_us": 2.0,  # each token in a step, whatever the GPUs
    "request_ms": 15.0,  # before a request reaches the scheduler
    "memory": 0.88,  # share of GPU memory that an engine at its defaults gives to weights and cache
    "stream_us": 20.0,  # each token, in the one process that turns them into text and sends them
    "clump": 1.0,  # prompts ahead of a closed-loop client's, from clients moving in step
    "wave": 0.1,  # share of closed-loop requests that arrive with all the other clients
}


@cache
def bundled_profile() -> Profile:
    """Fitted to the public measurements that it credits."""
    return Profile.model_validate_json((Path(__file__).parent / "profile.json").read_bytes())


def groups(family: str, engine: str) -> list[str]:
    """The entries of a profile that apply. An engine such as `vllm-offline` also takes those of `vllm`."""
    return list(dict.fromkeys(["all", family, engine.partition("-")[0], engine, f"{family}/{engine}"]))


def constants_for(profile: Profile | None, family: str, engine: str) -> dict[str, float]:
    """The starting values, times the profile's factors for this GPU family and engine."""
    return dict(_bundled_constants(family, engine)) if profile is None else _scaled(profile, family, engine)


@cache
def _bundled_constants(family: str, engine: str) -> dict[str, float]:
    return _scaled(bundled_profile(), family, engine)


def _scaled(profile: Profile, family: str, engine: str) -> dict[str, float]:
    factors = profile.factors
    constants = dict(STARTING)
    for group in groups(family, engine):
        for name, factor in factors.get(group, {}).items():
            if name not in constants:
                raise InputError(f"profile.factors.{group}: {unknown('constant', name, STARTING)}")
            constants[name] *= factor
    return constants
