"""Scheduling rules: the order in which a seat's ready jobs get its untagged GPUs."""

from librt.vecs import vec

from market_env.core.sorting import descending
from market_env.jobs.job import RUNNING, Job


def ranked(jobs: list[Job], rule: str, now_s: float, tick_s: float, restart_s: float) -> list[Job]:
    """Best first. Ties go to running jobs, then to the earlier deadline, then to the earlier arrival."""
    if len(jobs) < 2:
        return jobs
    # Each sort is stable, so the least important key goes first.
    jobs = _lowest_first(jobs, vec[float]([job.latest_finish_s for job in jobs]))
    if any(job.status == RUNNING for job in jobs):
        jobs = _lowest_first(jobs, vec[float]([0.0 if job.status == RUNNING else 1.0 for job in jobs]))
    return _lowest_first(jobs, vec[float]([_first_key(job, rule, now_s, tick_s, restart_s) for job in jobs]))


def _lowest_first(jobs: list[Job], keys: vec[float]) -> list[Job]:
    if all(keys[position - 1] <= keys[position] for position in range(1, len(jobs))):
        return jobs
    return [jobs[position] for position in descending(vec[float]([-key for key in keys]))]


def _first_key(job: Job, rule: str, now_s: float, tick_s: float, restart_s: float) -> float:
    if rule == "priority":
        return float(-job.priority)
    if rule == "earliest_deadline":
        return job.latest_finish_s
    if rule == "value_density":
        return -job.value_per_gpu_hour(now_s, tick_s, job.needs_s(restart_s))
    return -(job.remaining_s() / job.best_speed + job.tail_s)
