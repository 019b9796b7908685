"""`agents.fit`: from a job log to a twin of the cluster that ran it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from agents.progress import progress_bar
from agents.twin import fitting, report
from agents.workers import Workers
from market_env.plots.page import notebook_html
from scenarios.errors import InputError
from scenarios.from_data import log_scenario
from scenarios.outputs import claimed_if_given
from scenarios.progress import Track
from scenarios.readers.any_file import read_job_log
from scenarios.readers.slurm_site import read_slurm_site
from scenarios.schema.scenario import Scenario


@dataclass(repr=False)
class Fitted:
    """A twin, and the page that was written about it, if one was."""

    twin: fitting.Twin
    report: Path | None = None

    @property
    def scenario(self) -> Scenario:
        """For `compare` and `capacity`."""
        return self.twin.scenario

    def summary(self) -> dict[str, Any]:
        """What `gpu-market fit --json` prints."""
        return self.twin.summary()

    def waits(self, by: str = "jobs") -> pd.DataFrame:
        """Recorded and simulated waits, for all `jobs`, or by `week`, `team` or `GPUs, up to`."""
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
    """Find the policy and the size under which a log's waits come out as they were recorded.

    With `slurm`, a folder of the site's own settings, nothing is fitted. `out` is a folder for the scenario and a
    report. `reading` is for `read_job_log`, such as `columns={"gpus": "Cards"}`.
    """
    if slurm and gpus:
        raise InputError("slurm.conf gives the nodes, so leave out --gpus")
    site = read_slurm_site(Path(slurm)) if slurm else None
    scenario, notes = scenario_of_log(log, gpus, {}, reading)
    with claimed_if_given(out, "fit", [log]) as folder, Workers(workers) as pool:
        twin = fitting.from_slurm(scenario, site) if site else fitting.infer(scenario, pool, bool(gpus), track)
        # Drawn values play no part in a fit, and the twin has nodes of its own.
        twin.notes += [note for note in notes if note not in scenario.drawn_notes and "split by demand" not in note]
        return Fitted(twin, report.write_report(twin, folder) if folder else None)


def scenario_of_log(
    log: str | Path, gpus: int | None, overrides: Mapping[str, Any], reading: Mapping[str, Any]
) -> tuple[Scenario, list[str]]:
    """With notes on what was read and assumed, apart from its size, which is then fitted."""
    scenario, notes = log_scenario(read_job_log(Path(log), **reading), gpus, dict(overrides))
    return scenario, [note for note in notes if "set yours with --gpus" not in note]
