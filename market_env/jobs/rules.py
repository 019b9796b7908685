"""Scheduling rules: the order in which a seat's ready jobs get its untagged GPUs."""

from librt.vecs import vec

from market_env.core.sorting import descending
from market_env.jobs.job import RUNNING, Job


def ranked(jobs: list[Job], rule: str, now_s: float, tick_s: float, restart_s: float) -> list[Job]:
    """Best first. Ties go to running jobs, then to the earlier deadline, then to the earlier arrival."""
    if len(jobs) < 2:
        return jobs
    keys = vec[float]([-_first_key(job, rule, now_s, tick_s, restart_s) for job in jobs])
    order = descending(keys)
    if any(keys[order[place]] == keys[order[place - 1]] for place in range(1, len(order))):
        with_ties = [(-key, job.status != RUNNING, job.latest_finish_s) for key, job in zip(keys, jobs)]
        return [jobs[index] for index in sorted(range(len(jobs)), key=with_ties.__getitem__)]
    return [jobs[index] for index in order]


def _first_key(job: Job, rule: str, now_s: float, tick_s: float, restart_s: float) -> float:
    if rule == "priority":
        return float(-job.plan.priority)
    if rule == "earliest_deadline":
        return job.latest_finish_s
    if rule == "value_density":
        return -job.value_per_gpu_hour(now_s, tick_s, restart_s)
    return -(job.remaining_s() / job.best_speed + job.tail_s)
