"""Each seat's share of a pool, under the mechanisms that go by quotas."""

from scenarios.schema.scenario import Scenario
from scenarios.units import MILLI
from scenarios.workload import JobPlan


def quota_shares(
    scenario: Scenario, plans: list[JobPlan], pool: int, service_gpus: dict[str, float]
) -> tuple[float, ...]:
    """By seat, summing to 1. A seat that states no quota is given, with hindsight, the mean GPUs that it asks for.

    `service_gpus` is what each seat's service needs in this pool.
    """
    sizes_milli = [gpus * MILLI for gpus in scenario.pools.values()]
    horizon_s: float = scenario.ticks * scenario.tick_s
    positions = {seat: position for position, seat in enumerate(scenario.seats)}
    asked = [0.0] * len(positions)
    for plan in plans:
        if plan.speeds[pool]:
            usable_milli = 0  # a job's demand is spread over the pools that it can use, by their size
            for other, size_milli in enumerate(sizes_milli):
                if plan.speeds[other]:
                    usable_milli += size_milli
            mean_gpus = plan.gpus * plan.duration_s / horizon_s
            position = positions[plan.seat]
            asked[position] = asked[position] + mean_gpus * (sizes_milli[pool] / usable_milli)
    for seat, spec in scenario.seats.items():
        if spec.quota is None:
            asked[positions[seat]] += service_gpus.get(seat, 0.0)
        else:
            asked[positions[seat]] = spec.quota * (sizes_milli[pool] / sum(sizes_milli))
    total = sum(asked, 0.0)
    if total == 0.0:
        return tuple([1.0 / len(asked)] * len(asked))
    return tuple([gpus / total for gpus in asked])
