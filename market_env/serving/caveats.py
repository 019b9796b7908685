"""Where a prediction lies outside what was checked against real GPUs."""

from market_env.serving.constants import bundled_profile
from scenarios.hardware import BUNDLED_GPUS, LLMS, llm_named
from scenarios.schema.serving import Profile


def caveats(
    gpu: str, model_name: str, engine: str, speculates: bool = False, profile: Profile | None = None
) -> list[str]:
    """A sentence for each reason to trust it less."""
    model, label = llm_named(model_name) or LLMS[model_name], model_name.partition("(")[0]
    found: list[str] = []
    if gpu not in BUNDLED_GPUS:
        found.append(f"Not validated: {gpu} is known only from its datasheet.")
    if model.experts > 1:
        found.append(f"Not validated: {label} is a mixture of experts, of which only one was measured.")
    elif model not in LLMS.values():
        found.append(f"Not validated: no model of {label}'s shape was measured.")
    if engine not in (profile or bundled_profile()).factors:
        found.append(f"Not validated: the engine {engine!r} is unknown, so it gets the constants common to all.")
    return found + ["Not validated: few runs with speculation were measured."] * int(speculates)
