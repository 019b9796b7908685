"""`agents.compare`: would a market beat today's scheduler on these jobs?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from agents.cluster_study.comparison import report
from agents.cluster_study.comparison.study import Comparison
from agents.cluster_study.comparison.verdict import verdict
from agents.cluster_study.twin import fitting
from agents.cluster_study.twin.fit import Fitted, scenario_of_log
from agents.cluster_study.twin.twin import has_waits
from agents.progress import progress_bar
from agents.workers import Workers
from market_env.clearing.resolving import MechanismLike, resolve
from market_env.engine.logs.supported import check_supported, left_out
from market_env.plots.page import notebook_html
from market_env.plots.style import Picture
from scenarios.errors import InputError
from scenarios.loading import ScenarioLike, load
from scenarios.outputs import claimed_if_given
from scenarios.progress import Track
from scenarios.readers.any_file import read_job_log


@dataclass(repr=False)
class Compared:
    """A finished comparison, and the page that was written about it, if one was."""

    study: Comparison
    report: Path | None = None

    def summary(self) -> dict[str, Any]:
        """What `gpu-market compare --json` prints."""
        return (
            {"verdict": repr(self)}
            | self.study.summary()
            | {"notes": self.study.notes, "report": self.report and str(self.report)}
        )

    def table(self) -> pd.DataFrame:
        """Each mechanism's welfare, waits and prices."""
        return report.mechanisms_table(self.study)

    def gains(self) -> pd.DataFrame:
        """Each team's dollars under each mechanism, against today's."""
        return report.gains_table(self.study)

    def plot(self) -> Picture:
        """Each mechanism's welfare, with its interval."""
        return report.welfare_plot(self.study)

    def __repr__(self) -> str:
        return verdict(self.study)

    def _repr_html_(self) -> str:
        if self.study.has_no_verdict:
            return notebook_html(repr(self), self.study.notes)
        return notebook_html(repr(self), self.plot(), self.table(), self.study.notes)


def compare(
    scenario: ScenarioLike | Fitted | None = None,
    mechanisms: Sequence[MechanismLike] = (),
    *,
    jobs: str | Path | None = None,
    gpus: int | None = None,
    seeds: int = 5,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    track: Track = progress_bar,
    **reading: Any,
) -> Compared:
    """Play the same jobs under today's scheduler, quotas and markets, and say who gains.

    Args:
        scenario: A twin's, or what `fit` returned.
        mechanisms: Those to try; by default all.
        jobs: A log, in place of a scenario.
        gpus: The cluster's size for that log; by default it is fitted.
        seeds: Draws of the values and deadlines that the log lacks.
        overrides: Changes to its fields, such as {"market.reserve": 2}.
        workers: How many processes; by default one a core.
        out: A folder for the report.
        track: Wraps each long loop, to show progress.
        **reading: How to read the log: `columns`, `day_first`, `timezone` and `time_unit`.

    Returns:
        The verdict, with delays in hours and welfare in dollars for each mechanism.

    Raises:
        InputError: For a bad log, or a setting that a replay cannot honour.
    """
    overrides = overrides or {}
    resolved = [resolve(mechanism) for mechanism in mechanisms]
    if jobs is not None and scenario is None:
        loaded, notes = scenario_of_log(
            read_job_log(Path(jobs), **reading), gpus, {"market.mechanism": "backfill", **overrides}
        )
    elif jobs is None and gpus is None and scenario is not None:
        loaded = load(scenario.scenario if isinstance(scenario, Fitted) else scenario, overrides)
        notes = loaded.drawn_notes + left_out(loaded)
    else:
        raise InputError("give a scenario, or a log with --jobs and perhaps --gpus")
    check_supported(loaded, overrides)
    is_fitted_here = jobs is not None and has_waits(loaded) and "market.mechanism" not in overrides
    if jobs is not None and gpus is None and not is_fitted_here:
        raise InputError("the log has no recorded waits to fit a size to, so give --gpus")

    with claimed_if_given(out, "comparison", [jobs, loaded.source]) as folder, Workers(workers) as pool:
        twin = fitting.infer(loaded, pool, bool(gpus), track) if is_fitted_here else None
        study = Comparison(twin.scenario if twin else loaded, resolved, seeds)
        study.twin = twin
        study.notes = notes
        study.run(pool, track)
        return Compared(study, report.write_report(study, folder) if folder else None)
