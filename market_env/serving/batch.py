"""How long a `batch_inference` job takes: its tokens at the rate of saturated replicas."""

from market_env.serving.backend import Replica
from market_env.serving.constants import constants_for
from market_env.serving.cost import StepCost
from market_env.serving.deployment import widest_replica
from market_env.views.roles import SettingsView
from scenarios.errors import InputError
from scenarios.hardware import GPUS
from scenarios.schema.jobs import Batch
from scenarios.schema.serving import Hosting
from scenarios.traffic import Mix
from scenarios.workload import JobPlan


def time_batch(plan: JobPlan, batch: Batch, pools: list[str]) -> None:
    """Set the plan's duration, and its speed in each pool where the model fits."""
    rates = [0.0] * len(pools)
    problem = ""
    for index, pool in enumerate(pools):
        if plan.speeds[index] > 0.0:
            try:
                rates[index] = _requests_per_s(batch, pool, plan.gpus)
            except InputError as error:
                problem = str(error)
    fastest = max(rates)
    if fastest == 0.0:
        raise InputError(f"jobs.{plan.name}.batch: {problem}")
    plan.duration_s = batch.requests / fastest
    plan.speeds = [rate / fastest for rate in rates]


def _requests_per_s(batch: Batch, pool: str, gpus: float) -> float:
    deployment = widest_replica(pool, batch.model, max(int(gpus), 1))
    request_tokens = batch.prompt_tokens + batch.output_tokens
    cost = StepCost(deployment, constants_for(None, GPUS[pool].family, "vllm"), request_tokens)
    settings = SettingsView(
        batch_cap=512,
        kv_budget_fraction=0.9,
        speculation_depth=0,
        quantization_tier="FP16",
        prefill_decode_split=False,
        priority_routing=False,
    )
    replica = Replica(cost, settings, Hosting())
    deployment.check_request(request_tokens, replica.longest_tokens)
    mix = Mix([(float(batch.prompt_tokens), float(batch.output_tokens), 1.0)])
    replicas = gpus / deployment.tp  # a fraction of a GPU gives that fraction of its rate
    at_once = min(replica.full_batch(mix), batch.requests / max(replicas, 1.0))
    return replica.requests_per_s(at_once, mix) * replicas
