"""When a twin does not fit: who waited while GPUs stood idle, and what would explain that."""

import numpy as np
import pandas as pd

from agents.cluster_study.twin.hidden_limits import find_evidence, in_words, limits_from
from agents.cluster_study.twin.recorded import idle_waits_s, level_at, recorded_jobs, recorded_use
from scenarios.schema.scenario import Scenario
from scenarios.units import DAY_S, HOUR_S

GROUPINGS = ("team", "partition", "GPUs, up to", "day")
MOST_ROWS = 8


def seat_labels(scenario: Scenario) -> dict[str, str]:
    """Each seat's team, as the log names it."""
    return {seat: spec.label or seat for seat, spec in scenario.seats.items()}


def size_classes(gpus: "pd.Series[float]") -> "pd.Series[int]":
    """The next power of two."""
    return pd.Series(2 ** np.ceil(np.log2(gpus.clip(lower=1))), gpus.index).astype(int)


def idle_waits(scenario: Scenario, replayed: pd.DataFrame) -> pd.DataFrame:
    """Each job, with the hours that it waited beside enough idle GPUs, and those of them that the twin lacks."""
    jobs = recorded_jobs(scenario)
    simulated_s = jobs.job.map(replayed.set_index("job").wait_s)
    idle_s = idle_waits_s(jobs, sum(scenario.pools.values()))
    jobs["idle_h"] = idle_s / HOUR_S
    jobs["unexplained_h"] = np.minimum(idle_s, (jobs.recorded_wait_s - simulated_s).clip(lower=0)) / HOUR_S
    jobs["team"] = jobs.seat.map(seat_labels(scenario))
    jobs["GPUs, up to"] = size_classes(jobs.gpus)
    jobs["day"] = (jobs.ready_s // DAY_S + 1).astype(int)
    return jobs


def idle_table(jobs: pd.DataFrame, grouping: str) -> pd.DataFrame:
    """The groups with most unexplained hours, from what `idle_waits` gives."""
    groups = jobs.groupby(grouping)
    table = pd.DataFrame({
        "jobs": groups.size(),
        "waited (h)": groups.recorded_wait_s.sum() / HOUR_S,
        "beside idle GPUs (h)": groups.idle_h.sum(),
        "that the twin lacks (h)": groups.unexplained_h.sum(),
    })  # fmt: skip
    return table.nlargest(MOST_ROWS, "that the twin lacks (h)").reset_index()


def explanations(scenario: Scenario, replayed: pd.DataFrame) -> list[str]:
    """Sentences on the recorded waiting that the twin lacks, if that is much."""
    jobs = idle_waits(scenario, replayed)
    unexplained_h = jobs.unexplained_h.sum()
    if unexplained_h <= 0.1 * jobs.recorded_wait_s.sum() / HOUR_S:
        return []
    leaders = []
    for grouping, wording in zip(GROUPINGS, ("team {}", "partition {}", "jobs of up to {} GPUs", "day {}")):
        hours = jobs.groupby(grouping).unexplained_h.sum()
        if hours.idxmax() != "":
            leaders.append(f"{wording.format(hours.idxmax())} ({hours.max() / unexplained_h:.0%})")
    sentences = [
        f"Jobs waited {unexplained_h:,.0f} hours beside enough idle GPUs where the twin starts them. "
        f"Most of that falls to {', '.join(leaders)}."
    ]
    gpus = sum(scenario.pools.values())
    shown = limits_from(find_evidence(jobs, gpus, list(scenario.site.outages)), jobs)
    if new := [in_words(limit, seat_labels(scenario)) for limit in shown if limit not in scenario.site.limits]:
        sentences.append(f"A limit that the twin lacks would explain some: {'; '.join(new[:3])}.")
    return sentences + _reservation(jobs, gpus)


def _reservation(jobs: pd.DataFrame, gpus: int) -> list[str]:
    """The GPUs that stayed idle all through the worst day's unexplained waits."""
    worst = jobs[jobs.day == jobs.groupby("day").unexplained_h.sum().idxmax()].nlargest(1, "unexplained_h").iloc[0]
    use = recorded_use(jobs)
    during = use[(use.index > worst.ready_s) & (use.index < worst.start_s)]
    idle = gpus - max([*level_at(use, [worst.ready_s]), *during])
    if idle < 1:
        return []
    return [
        f"From day {worst.ready_s / DAY_S + 1:.1f}, at least {idle:,.0f} GPUs stood idle for "
        f"{worst.recorded_wait_s / HOUR_S:,.1f} h while job {worst.job} waited. A reservation of them, or a hold on "
        "the job, would explain that."
    ]
