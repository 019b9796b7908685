"""A training run: sample, learn, validate and checkpoint until its time or its steps are used."""

import gc
import hashlib
import json
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from tensorboardX import SummaryWriter

from agents.analysis.evaluation import TRAINING_SEEDS
from agents.analysis.field import alike_seats
from agents.catalogue import Recipe, StrategyLike, recipe
from agents.environments import Rivals, check_seats, population
from agents.learning import dial_sampling, evolution, sampling
from agents.learning.cloning import clone
from agents.learning.credit import FIRST_SHADOW_PRICE, next_shadow_price
from agents.learning.dial_learner import DialLearner
from agents.learning.learner import BaseLearner, Learner
from agents.learning.own_module import ModulePolicy, OwnModule
from agents.learning.sampling import TWINS, Sampling
from agents.learning.settings import PpoSettings
from agents.learning.validation import Validation, counted_once, scripts_for
from agents.policies.network import Weights
from agents.policies.policy import Policy, noted_spaces, read_arrays, spaces_note, write_arrays
from agents.workers import Workers
from market_env.engine.game import ENV_VERSION
from market_env.plots.learning import learning_curve
from market_env.spaces.declaring import Spaces
from market_env.spaces.dials import has_only_dials
from market_env.spaces.roles import FULL, OPEN, spaces_named
from market_env.spaces.state import state_size
from scenarios.errors import InputError, unknown
from scenarios.outputs import output_file, remove_output, write_output
from scenarios.schema.scenario import Scenario, role_of

log = logging.getLogger(__name__)
ALGORITHMS = ("ppo", "es")
PARTS = 4  # of a round's sampling; a run in steps keeps to these, so that it is the same on any number of workers
CHECKPOINTS = 8  # in such a run, evenly spaced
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
        if self.memory and len({scenario.ticks for scenario in scenarios}) > 1:
            raise InputError("a policy with memory trains on scenarios of the same length")
        needs_dials = bool(self.start_from or self.memory or self.central_critic or self.algorithm == "es")
        needs_heads = bool(self.module or self.ppo.start or self.ppo.hold)
        spaces = spaces_named(self.spaces or resumed or (FULL if needs_dials else scenarios[0].spaces))
        if spaces is FULL and needs_heads and not self.spaces and not needs_dials:
            return OPEN
        has_dials = any(role_spaces.continuous for role_spaces in spaces.by_role.values())
        if needs_dials and not has_dials:
            raise InputError(f"cloning, memory, a central critic and es need the full spaces, not {spaces.name}")
        if needs_heads and has_dials:
            raise InputError("a module of your own, start and hold need discrete spaces, such as full_discrete")
        if has_dials and not all(map(has_only_dials, spaces.by_role.values())):
            raise InputError(
                f"train learns a Box only if all its heads are the dials of slots, which {spaces.name}'s are not"
            )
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
        for scenario in scenarios:
            check_seats(scenario, self.learners, method.rivals)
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
        self.on_dials = spaces.of(role_of(self.learners[0])).continuous
        if self.on_dials:
            self.method = method = replace(method, ppo=method.ppo.for_dials(bool(method.start_from)))
        self.state_fields = 0
        if method.central_critic:
            self.state_fields = max(state_size(len(world.pools), len(world.seats)) for world in scenarios)
        keys = sorted({seat if method.per_seat else role_of(seat) for seat in learners})
        self.learner: BaseLearner
        if self.on_dials:
            self.learner = DialLearner(keys, seed, spaces, method.ppo, method.memory, self.state_fields)
        else:
            self.learner = Learner(keys, seed, spaces, method.ppo, method.module)
        self.policy_path = out / ("policy.py" if method.module else "policy.safetensors")
        if notes:
            self._resume(settings, arrays, notes)
        self.pool = [Policy.load(path) for path in sorted(out.glob("pool/[0-9]*.safetensors"))][-POOL_SIZE:]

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
        self.learner.restore(arrays)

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
            self._score_scripts(workers)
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

    def _score_scripts(self, workers: Workers) -> None:
        progress = self.progress
        for seat in self.learners:
            progress.scripts[seat] = self.validation.best_scripts(seat, workers)
            idle = self.validation.scores({seat: "noop"}, workers, self.validation.seeds[:4])[seat].mean()
            # What a seat stands to win or lose sets the scale of its rewards.
            stakes = max(*map(abs, progress.scripts[seat].values()), abs(float(idle)), 1e-3) / 4
            role = role_of(seat)
            progress.dollars_per_unit[role] = max(progress.dollars_per_unit.get(role, 0.0), stakes)

    def best_scripts(self) -> dict[str, str]:
        """The name of the best script in each learner's seat."""
        return {seat: max(means, key=means.__getitem__) for seat, means in self.progress.scripts.items()}

    def clone(self, workers: Workers) -> Iterator[float]:
        """Teach each network its script's play. Yields the share done."""
        assert isinstance(self.learner, DialLearner)
        scenario = self.scenarios[0]
        teachers = {}
        for seat in self._practising(scenario):
            teachers[seat] = self.method.teacher_for(seat)
        return clone(self.learner, scenario, teachers, self.method.rivals, workers, self.method.ppo.clone_effort)

    def _practising(self, scenario: Scenario) -> tuple[str, ...]:
        """The learners, and half of the seats that are like theirs, which gives more decisions for each episode."""
        if self.method.per_seat or self.self_play:
            return self.learners
        seats = list(self.learners)
        for seat in self.learners:
            alike = [other for other in alike_seats(scenario, seat) if other not in self.method.rivals]
            taken = [other for other in alike if other in seats]
            seats += [other for other in alike if other not in seats][: max((len(alike) + 1) // 2 - len(taken), 0)]
        return tuple(seats)

    def _tasks(self, parts: int, rng: Random) -> list[Sampling]:
        """Each worker's share of a round."""
        progress = self.progress
        policy = self.learner.policy()
        tasks = []
        for part in range(parts):
            scenario = self.scenarios[(progress.rounds * parts + part) % len(self.scenarios)]
            seats = self._practising(scenario)
            twins = dial_sampling.twins_for(seats) if self.on_dials else TWINS
            if self.method.algorithm == "es":
                twins = 2  # a perturbation and its opposite
            decisions_a_seed = twins * scenario.ticks * len(seats) / len(self.learners)
            count = max(int(self.method.ppo.train_batch_size / (parts * decisions_a_seed)), 1)
            tasks.append(
                Sampling(
                    scenario=scenario,
                    learners=seats,
                    seeds=[TRAINING_SEEDS + rng.getrandbits(48) for _ in range(count)],
                    rivals=self._self_play_rivals(scenario) | dict(self.method.rivals),
                    policy=policy,
                    dollars_per_unit=progress.dollars_per_unit,
                    ppo=self.method.ppo,
                    shadow_price=progress.shadow_price,
                    state_fields=self.state_fields,
                )
            )
        return tasks

    def round(self, workers: Workers, rate_share: float, parts: int = PARTS) -> dict[str, float]:
        """One batch and one update."""
        progress = self.progress
        rng = Random(f"{self.seed}/{progress.rounds}")
        tasks = self._tasks(max(parts, len(self.scenarios)), rng)
        progress.rounds += 1
        if self.method.algorithm == "es":
            self._evolve(tasks, workers, rate_share)
            return {}
        sampler = dial_sampling if self.on_dials else sampling
        sampled = list(workers.map(sampler.sample, tasks))
        whole = {key: sampler.joined([batches[key] for batches in sampled]) for key in self.learner.keys}
        progress.decisions += sum(len(batch["dollars"]) for batch in whole.values())
        figures = {f"{key}/dollars_per_tick": float(batch["dollars"].mean()) for key, batch in whole.items()}
        paces = [batch["log_pace"].mean() for batch in whole.values() if "job.rows" in batch]
        if paces:
            figures["shadow_price"] = progress.shadow_price = next_shadow_price(progress.shadow_price, np.mean(paces))
        return figures | self.learner.update(whole, rate_share, rng.getrandbits(32))

    def _evolve(self, tasks: list[Sampling], workers: Workers, rate_share: float) -> None:
        by_task = list(workers.map(evolution.try_perturbations, tasks))
        tried = {key: [trial for trials in by_task for trial in trials[key]] for key in self.learner.keys}
        self.learner.restore(evolution.stepped(tasks[0].policy, tried, rate_share))
        self.progress.decisions += sum(2 * len(task.seeds) * len(task.learners) * task.scenario.ticks for task in tasks)

    def _self_play_rivals(self, scenario: Scenario) -> dict[str, Any]:
        """Each other seat of a learning role is drawn from its own script, the other scripts and the past policies."""
        populations: dict[str, Any] = {}
        roles = [role_of(seat) for seat in self.learners]
        for seat, spec in scenario.seats.items():
            if self.self_play and seat not in self.learners and role_of(seat) in roles:
                scripts = scripts_for(seat)
                past = [self.pool[index % len(self.pool)] for index in range(len(scripts))] if self.pool else scripts
                populations[seat] = [*[Recipe(spec.strategy, spec.params)] * len(scripts), *scripts, *past]
        return populations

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

    def _total_gain(self, point: Mapping[str, float]) -> float:
        return sum(point[f"{seat} gain"] for seat in counted_once(self.scenarios[0], self.learners))

    def _save(self, workers: Workers) -> dict[str, float]:
        progress = self.progress
        policy = self.learner.policy()
        scores = self._validate(policy, workers)
        progress.curve.append({"minutes": progress.seconds / 60, "decisions": progress.decisions, **scores})
        # The policy goes first, so that a kill cannot leave a checkpoint that names one that was never written.
        if progress.best < 0 or self._total_gain(scores) >= self._total_gain(progress.curve[progress.best]):
            progress.best = len(progress.curve) - 1
            policy.save(self.policy_path)
        if self.self_play:
            self.pool = [*self.pool[1 - POOL_SIZE :], policy]
        if self.self_play and not self.method.module:
            policy.save(self.out / "pool" / f"{len(progress.curve):06}.safetensors")
            remove_output(self.out / "pool" / f"{len(progress.curve) - POOL_SIZE:06}.safetensors")
        notes = {"progress": json.dumps(asdict(progress)), **spaces_note(self.learner.spaces)}
        write_arrays(self.checkpoint, "checkpoint", self.learner.state(), notes)
        self._report()
        return scores

    def _report(self) -> None:
        progress = self.progress
        write_output(self.out / "progress.json", json.dumps(asdict(progress), indent=1))
        if progress.verdict or len(progress.curve) % 4 == 0:
            with output_file(self.out / "learning_curve.png") as file:
                learning_curve(progress.curve, progress.scripts).savefig(file, format="png")
