"""Where a prediction lies outside what was checked against real GPUs."""

from dataclasses import replace

from market_env.serving.constants import bundled_profile
from scenarios.hardware import BUNDLED_GPUS
from scenarios.models import LLMS, Llm, llm_named, model_label
from scenarios.schema.serving import Profile

LONGEST_MEASURED_TOKENS = 35_000
WIDEST_MEASURED_REPLICA = 8


def caveats(
    gpu: str,
    model_name: str,
    engine: str,
    profile: Profile | None = None,
    speculates: bool = False,
    tp: int = 1,
    request_tokens: float = 0.0,
) -> list[str]:
    """A sentence for each reason to trust a prediction less."""
    reasons = _about_model(llm_named(model_name), model_label(model_name))
    if gpu not in BUNDLED_GPUS:
        reasons.append(f"{gpu} is known only from its datasheet")
    if engine not in (profile or bundled_profile()).factors:
        reasons.append(f"the engine {engine!r} is unknown, so it gets the constants common to all")
    if speculates:
        reasons.append("few runs with speculation were measured")
    if tp > WIDEST_MEASURED_REPLICA:
        reasons.append(f"no replica of over {WIDEST_MEASURED_REPLICA} GPUs was measured")
    if request_tokens > LONGEST_MEASURED_TOKENS:
        reasons.append(f"no request of over {LONGEST_MEASURED_TOKENS:,} tokens was measured")
    return [f"Not validated: {reason}." for reason in reasons]


def _about_model(model: Llm, label: str) -> list[str]:
    reasons: list[str] = []
    if model.experts > 1:
        reasons.append(f"{label} is a mixture of experts, of which only one was measured")
    elif _bare_shape(model) not in [_bare_shape(bundled) for bundled in LLMS.values()]:
        reasons.append(f"no model of {label}'s shape was measured")
    if model.latent_dim:
        reasons.append("no model with latent attention was measured")
    if model.sparse_attention:
        reasons.append("sparse attention is timed as if it read the whole cache, which overstates long prompts")
    if model.window_layers:
        reasons.append("only one model with sliding windows was measured")
    if model.state_bytes:
        reasons.append("no model with recurrent layers was measured")
    if model.vision_params:
        reasons.append("the vision encoder's memory is counted, but requests are taken to be text")
    return reasons


def _bare_shape(model: Llm) -> Llm:
    """Without what differs between checkpoints of one model."""
    return replace(
        model,
        context_tokens=0,
        checkpoint_bits=0,
        common_bytes=0,
        routed_bytes=0,
        scale_block=0,
        remote_code=0,
        least_capability=0,
    )
