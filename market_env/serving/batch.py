"""How long a `batch_inference` job takes."""

from collections.abc import Callable

from market_env.serving.backend import Backend, Replica
from market_env.serving.constants import constants_for
from market_env.serving.cost import StepCost
from market_env.serving.deployment import widest_replica
from market_env.views.roles import SettingsView
from scenarios.errors import InputError
from scenarios.hardware import GPUS
from scenarios.job_plan import JobPlan
from scenarios.schema.jobs import Batch
from scenarios.schema.serving import Hosting
from scenarios.traffic import Mix, Traffic, TrafficSource

SLICES = 32  # of the expected run, in which a backend is asked how far it has got
MOST_SLICES = 256  # each longer than the last, so that they span a thousand times the expected run
NEVER_S = 1e12


def time_batch(plan: JobPlan, batch: Batch, pools: list[str], backend: Callable[[], Backend] | None = None) -> None:
    """Set the plan's duration, and its speed in each pool where the model fits.

    A `backend` is given the requests and timed. Without one, the bundled backends' saturated rate is used.
    """
    rates = [0.0] * len(pools)
    problem = ""
    for index, pool in enumerate(pools):
        if plan.speeds[index] > 0.0:
            try:
                rates[index] = _requests_per_s(batch, pool, plan.gpus, backend)
            except InputError as error:
                problem = str(error)
    fastest = max(rates)
    if fastest == 0.0:
        raise InputError(f"jobs.{plan.name}.batch: {problem}")
    plan.duration_s = batch.requests / fastest
    plan.speeds = tuple([rate / fastest for rate in rates])


def _requests_per_s(batch: Batch, pool: str, gpus: float, backend: Callable[[], Backend] | None) -> float:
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
    replica = Replica(cost, settings, Hosting(timeout_s=NEVER_S))
    deployment.check_request(request_tokens, replica.longest_tokens)
    mix = Mix([(float(batch.prompt_tokens), float(batch.output_tokens), 1.0)])
    replicas = gpus / deployment.tp  # a fraction of a GPU gives that fraction of its rate
    at_once = min(replica.full_batch(mix), batch.requests / max(replicas, 1.0))
    saturated_per_s = replica.requests_per_s(at_once, mix) * replicas
    if backend is None:
        return saturated_per_s
    expected_s = batch.requests / saturated_per_s
    return batch.requests / _seconds_on(backend(), batch, replica, replicas, expected_s)


def _seconds_on(backend: Backend, batch: Batch, replica: Replica, replicas: float, expected_s: float) -> float:
    """Submit every request at once, and serve until all are done."""
    lengths = {"prompt_tokens": [batch.prompt_tokens] * 2, "output_tokens": [batch.output_tokens] * 2}
    hosting = Hosting.model_validate({"lengths": [lengths]})
    whole_replicas = max(int(replicas), 1)
    slice_s = expected_s / SLICES
    source = TrafficSource(hosting, "batch", 0, 1, slice_s)
    served = 0
    elapsed_s = 0.0
    best_per_s = 0.0
    for tick in range(MOST_SLICES):
        backend.submit(Traffic(source, tick, batch.requests if tick == 0 else 0, [], source.mix))
        backend.advance(replica, whole_replicas, replicas / whole_replicas, slice_s)
        report = backend.report()
        served += report.served
        best_per_s = max(best_per_s, report.served / slice_s)
        if served >= batch.requests:
            return elapsed_s + report.served / best_per_s  # the last slice is only partly used
        if report.dropped:
            raise InputError("the serving backend dropped requests of the batch; it should queue them")
        elapsed_s += slice_s
        if tick >= 2 * SLICES:
            slice_s *= 1.03
    raise InputError(f"the serving backend had not finished the batch after {elapsed_s:,.0f} s")
