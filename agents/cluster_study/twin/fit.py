"""`agents.fit`: from a job log to a twin of the cluster that ran it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from agents.cluster_study.twin import fitting, report
from agents.cluster_study.twin.configured import from_slurm
from agents.cluster_study.twin.near_misses import with_near_misses
from agents.cluster_study.twin.search import AS_IT_IS
from agents.cluster_study.twin.twin import Twin
from agents.progress import progress_bar
from agents.workers import Workers
from market_env.plots.page import notebook_html
from scenarios.errors import InputError
from scenarios.from_data import log_scenario
from scenarios.outputs import claimed_if_given
from scenarios.progress import Track
from scenarios.readers.any_file import read_job_log
from scenarios.readers.job_log import JobLog
from scenarios.readers.slurm_site.reading import read_slurm_site
from scenarios.schema.scenario import Scenario


@dataclass(repr=False)
class Fitted:
    """A twin, and the page that was written about it, if one was."""

    twin: Twin
    report: Path | None = None

    @property
    def scenario(self) -> Scenario:
        """For `compare` and `capacity`."""
        return self.twin.scenario

    def summary(self) -> dict[str, Any]:
        """What `gpu-market fit --json` prints."""
        return self.twin.summary()

    def waits(self, by: str = "jobs") -> pd.DataFrame:
        """Recorded and simulated waits, for all `jobs`, or by `part`, `week`, `team` or `GPUs, up to`."""
        return report.waits_by(self.twin, by)

    def __repr__(self) -> str:
        return "\n".join([*report.what_was_fitted(self.twin), report.verdict(self.twin)])

    def _repr_html_(self) -> str:
        twin = self.twin
        return notebook_html(report.verdict(twin), report.waits_plot(twin), self.waits(), report.what_was_fitted(twin))


def fit(
    log: str | Path,
    *,
    slurm: str | Path | None = None,
    gpus: int | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    track: Track = progress_bar,
    **reading: Any,
) -> Fitted:
    """Find the policy, size and limits that give the earlier part of a log its waits, and check them on the later.

    Args:
        log: A job log with recorded waits.
        slurm: A folder of the site's own settings. With it, nothing is fitted.
        gpus: The cluster's size, if it is known.
        workers: How many processes; by default one a core.
        out: A folder for the scenario and a report.
        track: Wraps each long loop, to show progress.
        **reading: How to read the log: `columns`, `day_first`, `timezone` and `time_unit`.

    Returns:
        The digital twin's scenario, and whether it fits.

    Raises:
        InputError: For a bad log.
    """
    if slurm and gpus:
        raise InputError("slurm.conf gives the nodes, so leave out --gpus")
    site = read_slurm_site(Path(slurm)) if slurm else None
    jobs = read_job_log(Path(log), **reading)
    scenario, notes = scenario_of_log(jobs, gpus, {})
    with claimed_if_given(out, "fit", [log]) as folder, Workers(workers) as pool:
        if site:
            twin = with_near_misses(from_slurm(scenario, jobs, site), [AS_IT_IS], pool)
        else:
            twin = fitting.infer(scenario, pool, bool(gpus), track)
        # Drawn values play no part in a fit, and the twin has nodes of its own.
        outdated = ("split by demand", "may use any pool", "too few for a pool") if site else ("split by demand",)
        twin.notes += [
            note for note in notes if note not in scenario.drawn_notes and not any(words in note for words in outdated)
        ]
        return Fitted(twin, report.write_report(twin, folder) if folder else None)


def scenario_of_log(log: JobLog, gpus: int | None, overrides: Mapping[str, Any]) -> tuple[Scenario, list[str]]:
    """With notes on what was read and assumed, apart from its size, which is then fitted."""
    scenario, notes = log_scenario(log, gpus, dict(overrides))
    return scenario, [note for note in notes if "set yours with --gpus" not in note]
