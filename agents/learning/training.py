"""A training run in a folder: `ppo_config`'s algorithm, validated and checkpointed until its time or steps are used."""

import gc
import hashlib
import json
import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

from ray.tune.utils import flatten_dict
from tensorboardX import SummaryWriter

from agents.catalogue import Recipe, StrategyLike, recipe
from agents.environments import Rivals, population
from agents.learning import evolution
from agents.learning.algorithm import OWN_STATE, PARTS
from agents.learning.cloning import clone
from agents.learning.config import ppo_config
from agents.learning.credit import FIRST_SHADOW_PRICE
from agents.learning.learner import MarketLearner
from agents.learning.own_module import ModulePolicy, OwnModule
from agents.learning.settings import FROM_A_CLONE, PpoSettings
from agents.learning.validation import Validation, counted_once
from agents.policies.network import Weights
from agents.policies.policy import Policy, noted_spaces, read_arrays, spaces_note, write_arrays
from agents.workers import Workers
from market_env.engine.game import ENV_VERSION
from market_env.plots.learning import learning_curve
from market_env.spaces.declaring import Spaces
from market_env.spaces.roles import FULL, spaces_named
from scenarios.errors import InputError, unknown
from scenarios.outputs import output_file, remove_output, write_output
from scenarios.schema.scenario import Scenario, role_of

log = logging.getLogger(__name__)
ALGORITHMS = ("ppo", "es")
CHECKPOINTS = 8  # evenly spaced, in a run that is given its steps
CHECKPOINT_S = 45.0
POOL_SIZE = 8  # past policies kept for self-play


@dataclass(frozen=True)
class Method:
    """The arguments of `agents.train` that say how, and not what, to learn."""

    spaces: str | Spaces | None = None
    per_seat: bool = False  # otherwise the seats of one role share a network
    ppo: PpoSettings = field(default_factory=PpoSettings)
    module: OwnModule | None = None
    algorithm: str = "ppo"
    start_from: Sequence[StrategyLike] = ()  # each learner starts as a clone of the first that plays its role
    memory: bool = False
    central_critic: bool = False
    rivals: Rivals = field(default_factory=dict)
    validation_seeds: int = 64

    def spaces_for(self, scenarios: Sequence[Scenario], resumed: Spaces | None) -> Spaces:
        """Those that were asked for, else those of the run so far, else the ones that suit the method."""
        if self.algorithm not in ALGORITHMS:
            raise InputError(unknown("algorithm", self.algorithm, ALGORITHMS))
        needs_dials = bool(self.start_from or self.memory or self.central_critic or self.algorithm == "es")
        spaces = spaces_named(self.spaces or resumed or scenarios[0].spaces)
        if resumed and resumed.name == spaces.name:
            spaces = resumed  # at the version that the run began with
        if needs_dials and not any(role_spaces.continuous for role_spaces in spaces.by_role.values()):
            if self.spaces or resumed:
                raise InputError(f"cloning, memory, a central critic and es need the full spaces, not {spaces.name}")
            spaces = FULL
        if needs_dials and self.module:
            raise InputError("cloning, memory, a central critic and es need the bundled network")
        return spaces

    def teacher_for(self, seat: str) -> Recipe:
        """The strategy that this seat starts as a clone of."""
        for given in self.start_from:
            if role_of(seat) in recipe(given).roles:
                return recipe(given)
        raise InputError(f"none of the strategies to start from plays a {role_of(seat)}; name one for each role")

    def noted(self) -> dict[str, Any]:
        """What a resumed run must keep to. A default is left out, as it is in format 1."""
        noted = {
            "per_seat": self.per_seat,
            "ppo": self.ppo.model_dump(exclude_defaults=True),
            "module": self.module and hashlib.sha256(self.module.code).hexdigest()[:16],
            "es": self.algorithm == "es",
            "from": [recipe(given).name for given in self.start_from],
            "memory": self.memory,
            "central_critic": self.central_critic,
            "rivals": {seat: [member.name for member in population(given)] for seat, given in self.rivals.items()},
            "validation_seeds": self.validation_seeds != Method.validation_seeds and self.validation_seeds,
        }
        return {name: value for name, value in noted.items() if value}


@dataclass
class Progress:
    """What a checkpoint holds besides arrays."""

    settings: dict[str, object]
    rounds: int = 0
    decisions: int = 0
    seconds: float = 0.0
    leg_from_s: float = 0.0  # where the time of the latest command began
    finished: bool = False
    dollars_per_unit: dict[str, float] = field(default_factory=dict)
    scripts: dict[str, dict[str, float]] = field(default_factory=dict)  # by seat, then strategy
    curve: list[dict[str, float]] = field(default_factory=list)
    best: int = -1  # the point of the curve whose policy is the one on disk
    shadow_price: float = FIRST_SHADOW_PRICE
    verdict: dict[str, Any] = field(default_factory=dict)  # of that policy, once the run has finished


class Training:
    """The first scenario is the one that it is validated on."""

    def __init__(
        self,
        scenarios: Sequence[Scenario],
        learners: Sequence[str],
        out: Path,
        seed: int,
        self_play: bool,
        resume: bool,
        method: Method | None = None,
    ) -> None:
        self.scenarios = scenarios
        self.learners = tuple(dict.fromkeys(learners))
        self.out = out
        self.seed = seed
        self.self_play = self_play
        self.method = method = method or Method()
        self.checkpoint = out / "checkpoint.safetensors"
        if self.checkpoint.exists() and not resume:
            raise InputError(f"{out} holds a run; add --resume to go on with it, or choose another folder")
        arrays, notes = read_arrays(self.checkpoint, "checkpoint") if self.checkpoint.exists() else ({}, {})
        spaces = method.spaces_for(scenarios, noted_spaces(notes, self.checkpoint) if notes else None)
        settings = method.noted() | {
            "scenarios": [scenario.fingerprint for scenario in scenarios],
            "learners": list(self.learners),
            "seed": seed,
            "self_play": self_play,
        }
        self.progress = Progress(dict(settings))
        self.validation = Validation(scenarios[0], method.rivals, method.validation_seeds)
        roles = sorted({role_of(seat) for seat in self.learners})
        config = ppo_config(
            scenarios,
            self.learners,
            method.rivals,
            spaces=spaces,
            per_seat=method.per_seat,
            memory=method.memory,
            central_critic=method.central_critic,
            module=method.module.checked_class(roles, spaces) if method.module else None,
            settings=method.ppo.filled_in(FROM_A_CLONE if method.start_from else {}),
        )
        self.learner = config.training(self_play=self_play).debugging(seed=seed).build_algo()
        self.policy_path = out / ("policy.py" if method.module else "policy.safetensors")
        if notes:
            self._resume(settings, arrays, notes)
        self.progress.dollars_per_unit = self.learner.dollars_per_unit
        self.learner.past_policies = list(map(Policy.load, sorted(out.glob("pool/[0-9]*.safetensors"))[-POOL_SIZE:]))

    def _resume(self, settings: dict[str, object], arrays: Weights, notes: dict[str, str]) -> None:
        self.progress = Progress(**json.loads(notes["progress"]))
        if notes["env_version"] != str(ENV_VERSION):  # bundled scenarios and scores change with the rules
            self.progress.settings["scenarios"] = settings["scenarios"]
            self.progress.scripts = {}
            self.progress.best = -1
        before = self.progress.settings | {"spaces": noted_spaces(notes, self.checkpoint).name}
        now = settings | {"spaces": self.learner.spaces.name}
        for key in now | before:
            if now.get(key) != before.get(key):
                raise InputError(f"{self.out}: that run had other {key}; resume it with the command that began it")
        self.learner.on_learner(lambda learner: learner.restore(arrays))
        self.learner.set_state({"market": {name: getattr(self.progress, name) for name in OWN_STATE}})
        self.learner.set_dollars_per_unit(self.progress.dollars_per_unit)

    def run(self, minutes: float, workers: Workers, steps: int | None = None) -> Iterator[float]:
        """Yields the share done. A finished run gets `minutes` more; a killed one, what was left.

        With `steps` it goes on until it has made that many decisions in all, and the clock plays no part.
        """
        progress = self.progress
        if progress.finished:
            progress.leg_from_s = progress.seconds
            progress.finished = steps is not None and progress.decisions >= steps
        started = time.monotonic() - progress.seconds
        if not progress.scripts:
            progress.scripts = {seat: self.validation.best_scripts(seat, workers) for seat in self.learners}
            if self.method.start_from and not progress.curve:
                yield from (0.0 for _ in self.clone(workers))
            progress.seconds = time.monotonic() - started
            self._save(workers)
        elif not self.policy_path.exists():
            log.warning("%s is missing, so the best policy is sought again from the checkpoint on.", self.policy_path)
            progress.best = -1
            self._save(workers)
        saved_s = progress.seconds
        end_s = progress.leg_from_s + 60 * minutes
        gc.freeze()  # or every full collection would walk through all of torch and Ray
        with SummaryWriter(str(self.out / "tensorboard"), purge_step=progress.decisions + 1) as board:
            while not progress.finished:
                before_s = time.monotonic() - started
                # The learning rate falls to nothing over the whole run, earlier commands included.
                done = progress.decisions / steps if steps else before_s / end_s
                figures = self.round(workers, max(1 - done, 0.02), PARTS if steps else max(PARTS, workers.count))
                progress.seconds = time.monotonic() - started
                if steps:
                    progress.finished = progress.decisions >= steps
                    due = CHECKPOINTS * progress.decisions // steps > int(CHECKPOINTS * done)
                else:
                    progress.finished = 2 * progress.seconds - before_s >= end_s
                    due = progress.seconds - saved_s >= min(max(CHECKPOINT_S, 3 * minutes), 15 * minutes)
                    done = (before_s - progress.leg_from_s) / (60 * minutes)
                if progress.finished or due:
                    figures |= {f"validation/{name}": value for name, value in self._save(workers).items()}
                    saved_s = time.monotonic() - started
                for name, value in figures.items():
                    board.add_scalar(name, value, progress.decisions)
                yield 1.0 if progress.finished else done
        progress.verdict = self.validation.verdict(self._best_policy(), self.best_scripts(), workers)
        self._report()

    def _best_policy(self) -> Policy:
        """The one on disk, read here since a worker on another machine could not."""
        if self.method.module:
            return ModulePolicy.from_files(self.out / "trained_module.py", self.out / "weights.safetensors")
        return Policy.load(self.policy_path)

    def best_scripts(self) -> dict[str, str]:
        """The name of the best script in each learner's seat."""
        return {seat: max(means, key=means.__getitem__) for seat, means in self.progress.scripts.items()}

    def clone(self, workers: Workers) -> Iterator[float]:
        """Teach each network its script's play. Yields the share done."""
        scenario = self.scenarios[0]
        teachers = {seat: self.method.teacher_for(seat) for seat in self.learner.seats_in(scenario)}
        return clone(self.learner, scenario, teachers, self.method.rivals, workers, self.method.ppo.clone_effort)

    def round(self, workers: Workers, rate_share: float, parts: int = PARTS) -> dict[str, float]:
        """One iteration of the algorithm. Returns figures to log."""
        learner = self.learner
        learner.workers, learner.rate_share, learner.parts = workers, rate_share, parts
        figures = {}
        if self.method.algorithm == "es":
            self._evolve(workers, rate_share)
        else:
            results = learner.train()
            figures = flatten_dict({name: results[name] for name in ("env_runners", "learners")})
        for name in OWN_STATE:
            setattr(self.progress, name, getattr(learner, name))
        return {
            name: float(value) for name, value in figures.items() if isinstance(value, Real) and math.isfinite(value)
        }

    def _evolve(self, workers: Workers, rate_share: float) -> None:
        tasks = self.learner.tasks(twins=2)  # a perturbation and its opposite
        by_task = list(workers.map(evolution.try_perturbations, tasks))
        tried = {key: [trial for trials in by_task for trial in trials[key]] for key in by_task[0]}
        moved = evolution.stepped(self.learner.policy(), tried, rate_share)
        self.learner.on_learner(lambda learner: learner.restore(moved))
        self.learner.decisions += sum(2 * len(task.seeds) * len(task.networks) * task.scenario.ticks for task in tasks)

    def _validate(self, policy: Policy, workers: Workers) -> dict[str, float]:
        """Mean scores, and each learner's gain over its best script with the other learners still there."""
        together: dict[str, StrategyLike] = dict.fromkeys(self.learners, policy)
        means = {name: float(scores.mean()) for name, scores in self.validation.scores(together, workers).items()}
        for seat, script in self.best_scripts().items():
            instead = self.progress.scripts[seat][script]
            if len(self.learners) > 1:
                instead = float(self.validation.scores(together | {seat: script}, workers)[seat].mean())
            means[f"{seat} gain"] = means[seat] - instead
        return means

    def _is_better(self, point: Mapping[str, float], best: Mapping[str, float]) -> bool:
        """Rivals of one role keep their latest policy. Their gains would favour one against which scripts do badly."""
        seats = counted_once(self.scenarios[0], self.learners)
        are_rivals = len(set(map(role_of, seats))) < len(seats)
        return are_rivals or sum(point[f"{seat} gain"] - best[f"{seat} gain"] for seat in seats) >= 0

    def _save(self, workers: Workers) -> dict[str, float]:
        progress = self.progress
        policy = self.learner.policy()
        scores = self._validate(policy, workers)
        progress.curve.append({"minutes": progress.seconds / 60, "decisions": progress.decisions, **scores})
        # The policy goes first, so that a kill cannot leave a checkpoint that names one that was never written.
        if progress.best < 0 or self._is_better(scores, progress.curve[progress.best]):
            progress.best = len(progress.curve) - 1
            policy.save(self.policy_path)
        if self.self_play:
            self.learner.past_policies = [*self.learner.past_policies[1 - POOL_SIZE :], policy]
        if self.self_play and not self.method.module:
            policy.save(self.out / "pool" / f"{len(progress.curve):06}.safetensors")
            remove_output(self.out / "pool" / f"{len(progress.curve) - POOL_SIZE:06}.safetensors")
        notes = {"progress": json.dumps(asdict(progress)), **spaces_note(self.learner.spaces)}
        write_arrays(self.checkpoint, "checkpoint", self.learner.on_learner(MarketLearner.stored), notes)
        self._report()
        return scores

    def _report(self) -> None:
        progress = self.progress
        write_output(self.out / "progress.json", json.dumps(asdict(progress), indent=1))
        if progress.verdict or len(progress.curve) % 4 == 0:
            with output_file(self.out / "learning_curve.png") as file:
                learning_curve(progress.curve, progress.scripts).savefig(file, format="png")
