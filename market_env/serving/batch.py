"""How long a `batch_inference` job takes: its tokens at the rate of a saturated replica."""

from market_env.serving.backend import Replica
from market_env.serving.constants import constants_for
from market_env.serving.cost import StepCost
from market_env.views.roles import SettingsView
from scenarios.errors import InputError
from scenarios.hardware import GPUS
from scenarios.schema.jobs import Batch
from scenarios.schema.serving import Hosting
from scenarios.traffic import Mix
from scenarios.workload import JobPlan


def time_batch(plan: JobPlan, batch: Batch, pools: list[str]) -> None:
    """Set the plan's duration, and its speed in each pool where the model fits."""
    mix = Mix([(float(batch.prompt_tokens), float(batch.output_tokens), 1.0)])
    rates, problem = [0.0] * len(pools), ""
    for index, pool in enumerate(pools):
        if plan.speeds[index] == 0.0:
            continue
        cost = StepCost(
            gpu_name=pool,
            model_name=batch.model,
            tp=max(int(plan.gpus), 1),
            weight_bits=16,
            kv_bits=16,
            fitted=constants_for(None, GPUS[pool].family, "vllm"),
        )
        try:
            replica = Replica(
                cost,
                SettingsView(
                    batch_cap=512,
                    kv_budget_fraction=0.9,
                    speculation_depth=0,
                    quantization_tier="FP16",
                    prefill_decode_split=False,
                    priority_routing=False,
                ),
                Hosting(),
            )
            cost.check_fits(batch.prompt_tokens + batch.output_tokens, replica.kv_tokens)
        except InputError as error:
            problem = str(error)
            continue
        rates[index] = replica.requests_per_s(min(replica.full_batch(mix), float(batch.requests)), mix) * min(
            plan.gpus, 1.0
        )
    fastest = max(rates)
    if fastest == 0.0:
        raise InputError(f"jobs.{plan.name}.batch: {problem}")
    plan.duration_s = batch.requests / fastest
    plan.speeds = [rate / fastest for rate in rates]
