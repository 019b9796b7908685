"""`agents.train`: train some seats, and say how they compare with the scripts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich.console import Console
from rich.progress import Progress

import market_env
from agents.catalogue import StrategyLike
from agents.environments import Rivals, population
from agents.learning.ray_start import LOCAL, require_train_extra
from agents.learning.ray_workers import workers_at
from agents.learning.settings import PpoSettings, read_settings
from agents.workers import Workers
from market_env.clearing.resolving import MechanismLike, under
from market_env.plots.learning import learning_curve
from market_env.plots.numbers import money, with_interval
from market_env.plots.page import notebook_html
from market_env.plots.style import Picture
from market_env.spaces.declaring import Spaces
from scenarios.loading import ScenarioLike, load
from scenarios.outputs import FOLDERS, claimed
from scenarios.parsing import validate

if TYPE_CHECKING:
    from agents.learning.training import Training

log = logging.getLogger(__name__)


@dataclass(repr=False)
class Trained:
    """A finished run. `policy` is its file, which plays wherever a strategy does."""

    policy: Path
    curve: list[dict[str, float]]  # the validation scores at each checkpoint
    scripts: dict[str, dict[str, float]]  # by seat, the best scripts' rewards on the same seeds
    best: int  # the checkpoint that the policy is from
    verdict: dict[str, Any]  # its gains on fresh seeds

    def summary(self) -> dict[str, Any]:
        """What `gpu-market train --json` prints. The scores are the policy's, and the totals the whole run's."""
        totals = {name: self.curve[-1][name] for name in ("minutes", "decisions")}
        return {
            "policy": str(self.policy),
            **self.curve[self.best],
            **totals,
            "scripts": self.scripts,
            "verdict": self.verdict,
        }

    def table(self) -> pd.DataFrame:
        """Each learner's gain over the best script in its seat, on fresh seeds, with the other learners held fixed."""
        rows = [
            (seat, round(found["reward"]), found["script"], with_interval(found["gain"], found["gain_ci95"]))
            for seat, found in self.verdict["seats"].items()
        ]
        for name, label in (("total", "all learners"), ("welfare", "welfare")):
            if len(self.scripts) > 1 or name == "welfare":
                found = self.verdict[name]
                rows.append((label, "", "those scripts", with_interval(found["gain"], found["gain_ci95"])))
        return pd.DataFrame(
            rows, columns=["seat", "reward ($)", "against", f"gain ($, {self.verdict['episodes']} seeds)"]
        )

    def plot(self) -> Picture:
        """The learning curve, beside the scripts' rewards."""
        return learning_curve(self.curve, self.scripts)

    def __repr__(self) -> str:
        return f"{self.table().to_string(index=False)}\nPolicy: {self.policy}"

    def _repr_html_(self) -> str:
        return notebook_html(self.plot(), self.table())


def train(
    scenarios: ScenarioLike | Sequence[ScenarioLike] = "baseline",
    learn: str | Sequence[str] | None = None,
    *,
    out: str | Path,
    minutes: float = 10.0,
    steps: int | None = None,
    seed: int = 0,
    spaces: str | Spaces | None = None,
    per_seat: bool = False,
    config: str | Path | Mapping[str, Any] | None = None,
    module: str | Path | None = None,
    algorithm: str = "ppo",
    start_from: StrategyLike | Sequence[StrategyLike] = (),
    memory: bool = False,
    central_critic: bool = False,
    rivals: Rivals | None = None,
    validation_seeds: int = 64,
    self_play: bool = False,
    resume: bool = False,
    mechanism: MechanismLike = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    address: str | None = None,
) -> Trained:
    """Train some seats with RLlib's PPO.

    Args:
        scenarios: One or a mix. The first is the one that it is validated on.
        learn: The seats that learn; by default a game's learners, and otherwise tenant_0.
        out: A folder for the policy, checkpoints and logs.
        minutes: Of wall-clock time.
        steps: Decisions to train for, in place of minutes. The run then repeats exactly.
        seed: Of the first weights, and of the episodes.
        spaces: By default the scenario's.
        per_seat: A network for each seat, and not one for each role.
        config: `PpoSettings` as a mapping, or the path of a YAML file.
        module: A .py file with your own TorchRLModule.
        algorithm: "ppo", or "es" for evolution strategies.
        start_from: Strategies to start from by behaviour cloning, one for each role.
        memory: A recurrent policy.
        central_critic: The critic also sees the global state.
        rivals: As in `agents.env`.
        validation_seeds: Episodes for each validation. The verdict has four times as many.
        self_play: Draw rivals from the scripts and past policies.
        resume: Go on from the folder's checkpoint.
        mechanism: A name, a file, a function or a class, in place of the scenario's.
        overrides: Changes to its fields, such as {"market.reserve": 2}.
        workers: How many processes; by default one a core.
        address: Of a Ray cluster to sample on.

    Returns:
        The policy's file, the learning curve, and its gains in dollars over the best scripts.

    Raises:
        InputError: If the options do not go together, or the folder holds another run.
    """
    require_train_extra()
    from agents.learning.own_module import OwnModule
    from agents.learning.training import Method, Training

    listed: Any = scenarios if isinstance(scenarios, list | tuple) else [scenarios]
    loaded = [under(load(scenario, overrides), mechanism) for scenario in listed]
    if learn is None:  # the flagship names a learner of each role, but has always trained its first tenant
        learn = loaded[0].learning_seats if loaded[0].learners and loaded[0].name != "open_market" else "tenant_0"
    seats = [learn] if isinstance(learn, str) else list(learn)
    inputs = [module, *(scenario.source for scenario in loaded)]
    if isinstance(config, Mapping):
        ppo = validate(PpoSettings, config, "config")
    else:
        ppo = read_settings(Path(config) if config else None)
        inputs.append(config)
    teachers = population(start_from)
    populations = {seat: population(given) for seat, given in (rivals or {}).items()}
    if address not in (None, LOCAL):  # its nodes see none of this machine's files
        teachers = [teacher.portable() for teacher in teachers]
        populations = {seat: [rival.portable() for rival in members] for seat, members in populations.items()}
    with claimed(Path(out), FOLDERS["training run"], inputs):
        method = Method(
            spaces=spaces,
            per_seat=per_seat,
            ppo=ppo,
            module=OwnModule.read(Path(module)) if module else None,
            algorithm=algorithm,
            start_from=teachers,
            memory=memory,
            central_critic=central_critic,
            rivals=populations,
            validation_seeds=validation_seeds,
        )
        training = Training(loaded, seats, Path(out), seed, self_play, resume, method)
        if not market_env.compiled:
            log.warning("The engine is not compiled, so it trains slowly. `pip install .` with a C compiler builds it.")
        if training.progress.rounds:
            log.warning("Resuming from %s decisions.", f"{training.progress.decisions:,}")
        with workers_at(workers, address) as pool:
            run_with_progress(training, minutes, pool, steps)
        training.learner.stop()
    progress = training.progress
    return Trained(training.policy_path, progress.curve, progress.scripts, progress.best, progress.verdict)


def run_with_progress(training: "Training", minutes: float, workers: Workers, steps: int | None = None) -> None:
    """Run it to its end, with a bar that shows the latest scores."""
    progress = training.progress
    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task("Scoring the scripts", total=1.0)
        for share_done in training.run(minutes, workers, steps):
            description = "Cloning"
            if progress.curve:
                scripts = list(training.best_scripts().items())[:3]
                gains = [
                    f"{seat} {money(progress.curve[-1].get(f'{seat} gain', 0))} on {script}" for seat, script in scripts
                ]
                description = f"{progress.decisions:,} decisions; {', '.join(gains)}"
            bar.update(task, completed=share_done, description=description)
