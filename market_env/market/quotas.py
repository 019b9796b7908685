"""Each seat's share of a pool, under the mechanisms that go by quotas."""

from scenarios.job_plan import JobPlan
from scenarios.schema.scenario import Scenario
from scenarios.units import MILLI
from scenarios.vectors import zeros


def _share_in_pool(plan: JobPlan, pool: int, sizes_milli: list[int]) -> float:
    """A job's demand is spread over the pools that it can use, by their size."""
    if not plan.speeds[pool]:
        return 0.0
    return sizes_milli[pool] / sum(size_milli for other, size_milli in enumerate(sizes_milli) if plan.speeds[other])


def quota_shares(
    scenario: Scenario, plans: list[JobPlan], pool: int, service_gpus: dict[str, float]
) -> tuple[float, ...]:
    """By seat, summing to 1. A seat that states no quota is given, with hindsight, the mean GPUs that it asks for.

    `service_gpus` is what each seat's service needs in this pool.
    """
    sizes_milli = [gpus * MILLI for gpus in scenario.pools.values()]
    horizon_s: float = scenario.ticks * scenario.tick_s
    positions = {seat: position for position, seat in enumerate(scenario.seats)}
    asked = zeros(len(positions))
    position = 0
    pool_share = 0.0
    before: JobPlan | None = None
    for plan in plans:
        if before is None or plan.speeds is not before.speeds or plan.seat is not before.seat:
            position = positions[plan.seat]
            pool_share = _share_in_pool(plan, pool, sizes_milli)
        asked[position] += plan.gpus * plan.duration_s / horizon_s * pool_share
        before = plan
    for seat, spec in scenario.seats.items():
        if spec.quota is None:
            asked[positions[seat]] += service_gpus.get(seat, 0.0)
        else:
            asked[positions[seat]] = spec.quota * (sizes_milli[pool] / sum(sizes_milli))
    total = sum(asked, 0.0)
    if total == 0.0:
        return tuple([1.0 / len(positions)] * len(positions))
    return tuple([gpus / total for gpus in asked])
