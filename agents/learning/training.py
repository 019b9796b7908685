"""A training run: sample, learn, validate and checkpoint until its time or its steps are used."""

import gc
import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
from tensorboardX import SummaryWriter

from agents.analysis.evaluation import TRAINING_SEEDS, TUNING_SEEDS
from agents.catalogue import StrategyLike, names_for
from agents.learning.learner import Learner
from agents.learning.own_module import OwnModule
from agents.learning.sampling import TWINS, Batch, Sampling, joined, sample
from agents.learning.settings import PpoSettings
from agents.match import Match, Seating
from agents.policies.policy import Policy, network_for, noted_spaces, read_arrays, spaces_note, write_arrays
from agents.workers import Workers
from market_env.game import ENV_VERSION
from market_env.plots.learning import learning_curve
from market_env.spaces.declaring import Spaces
from market_env.spaces.roles import spaces_named
from scenarios.errors import InputError, unknown
from scenarios.outputs import output_file, remove_output, write_output
from scenarios.schema.scenario import Scenario, role_of

PARTS = 4  # of a round's sampling; a run in steps keeps to these, so that it is the same on any number of workers
CHECKPOINT_ROUNDS = 10  # in such a run
VALIDATION_SEEDS = range(TUNING_SEEDS - 24, TUNING_SEEDS)
CHECKPOINT_S = 30.0
POOL_SIZE = 8  # past policies kept for self-play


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


def _scripts_for(seat: str) -> list[str]:
    return [name for name in names_for(role_of(seat)) if name not in ("random", "pretrained")]


def _validate(scenario: Scenario, seating: Seating) -> dict[str, float]:
    scores = [Match(scenario, seed, seating, record=False).run().scores() for seed in VALIDATION_SEEDS]
    return {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}


@dataclass(frozen=True)
class Method:
    """How a run learns. `spaces` defaults to the first scenario's."""

    spaces: str | Spaces | None = None
    per_seat: bool = False  # otherwise the seats of one role share a network
    ppo: PpoSettings = field(default_factory=PpoSettings)
    module: OwnModule | None = None

    def noted(self) -> dict[str, object]:
        """What a resumed run must keep to. A default is left out, as it is in format 1."""
        code = self.module and hashlib.sha256(self.module.code).hexdigest()[:16]
        noted = {"per_seat": self.per_seat, "ppo": self.ppo.model_dump(exclude_defaults=True), "module": code}
        return {name: value for name, value in noted.items() if value}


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
        for scenario in scenarios:
            for seat in learners:
                if seat not in scenario.seats:
                    raise InputError(f"{scenario.source}: {unknown('seat', seat, scenario.seats)}")
        self.scenarios = scenarios
        self.learners = tuple(dict.fromkeys(learners))
        self.out = out
        self.seed = seed
        self.self_play = self_play
        self.method = method or Method()
        spaces = spaces_named(self.method.spaces or scenarios[0].spaces)
        settings = self.method.noted() | {
            "scenarios": [scenario.fingerprint for scenario in scenarios],
            "learners": list(self.learners),
            "seed": seed,
            "self_play": self_play,
        }
        self.progress = Progress(dict(settings))
        keys = sorted({seat if self.method.per_seat else role_of(seat) for seat in learners})
        self.learner = Learner(keys, seed, spaces, self.method.ppo, self.method.module)
        self.policy_path = out / ("policy.py" if self.method.module else "policy.safetensors")
        self.checkpoint = out / "checkpoint.safetensors"
        if self.checkpoint.exists():
            if not resume:
                raise InputError(f"{out} holds a run; add --resume to go on with it, or choose another folder")
            self._resume(settings)
        self.pool = [Policy.load(path) for path in sorted(out.glob("pool/[0-9]*.safetensors"))][-POOL_SIZE:]

    def _resume(self, settings: dict[str, object]) -> None:
        arrays, notes = read_arrays(self.checkpoint, "checkpoint")
        self.progress = Progress(**json.loads(notes["progress"]))
        if notes["env_version"] != str(ENV_VERSION):  # bundled scenarios and scores change with the rules
            self.progress.settings["scenarios"] = settings["scenarios"]
            self.progress.scripts = {}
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
            self._save()
        elif progress.finished:  # a kill may have come between the last checkpoint and its policy
            self._publish(self.learner.policy())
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
                    due = progress.rounds % CHECKPOINT_ROUNDS == 0
                else:
                    progress.finished = 2 * progress.seconds - before_s >= end_s
                    due = progress.seconds - saved_s >= min(CHECKPOINT_S, 6 * minutes)
                    done = (before_s - progress.leg_from_s) / (60 * minutes)
                if progress.finished or due:
                    figures |= {f"validation/{name}": value for name, value in self._save().items()}
                    saved_s = time.monotonic() - started
                for name, value in figures.items():
                    board.add_scalar(name, value, progress.decisions)
                yield 1.0 if progress.finished else done

    def _score_scripts(self, workers: Workers) -> None:
        scenario = self.scenarios[0]
        progress = self.progress
        for seat in self.learners:
            scripts = _scripts_for(seat)
            scores = workers.map(partial(_validate, scenario), [{seat: name} for name in scripts])
            progress.scripts[seat] = {name: score[seat] for name, score in zip(scripts, scores)}
            # What a seat stands to win or lose sets the scale of its rewards.
            stakes = max(max(map(abs, progress.scripts[seat].values())), 1e-3) / 4
            role = role_of(seat)
            progress.dollars_per_unit[role] = max(progress.dollars_per_unit.get(role, 0.0), stakes)

    def round(self, workers: Workers, rate_share: float, parts: int = PARTS) -> dict[str, float]:
        """One batch and one update."""
        progress = self.progress
        policy = self.learner.policy()
        ppo = self.method.ppo
        luck = Random(f"{self.seed}/{progress.rounds}")
        parts = max(parts, len(self.scenarios))
        tasks = []
        for part in range(parts):
            scenario = self.scenarios[(progress.rounds * parts + part) % len(self.scenarios)]
            count = max(ppo.train_batch_size // (parts * TWINS * scenario.ticks), 1)
            games = [(TRAINING_SEEDS + luck.getrandbits(48), self._rivals(scenario, luck)) for _ in range(count)]
            tasks.append(
                Sampling(
                    scenario=scenario,
                    learners=self.learners,
                    games=games,
                    policy=policy,
                    dollars_per_unit=progress.dollars_per_unit,
                    ppo=ppo,
                )
            )
        by_key: dict[str, list[Batch]] = {}
        for batches in workers.map(sample, tasks):
            for seat, batch in batches.items():
                by_key.setdefault(network_for(self.learner.keys, seat), []).append(batch)
        whole = {key: joined(batches) for key, batches in by_key.items()}
        progress.rounds += 1
        progress.decisions += sum(len(batch["obs"]) for batch in whole.values())
        figures = {f"{key}/dollars_per_tick": float(batch["dollars"].mean()) for key, batch in whole.items()}
        return figures | self.learner.update(whole, rate_share, luck.getrandbits(32))

    def _rivals(self, scenario: Scenario, luck: Random) -> Seating:
        """In self-play, each other seat of a learning role keeps its script, or gets another or a past policy."""
        rivals: dict[str, StrategyLike] = {}
        if not self.self_play:
            return rivals
        for seat in scenario.seats:
            if seat not in self.learners and role_of(seat) in map(role_of, self.learners) and luck.random() < 2 / 3:
                past = self.pool and luck.random() < 0.5
                rivals[seat] = luck.choice(self.pool) if past else luck.choice(_scripts_for(seat))
        return rivals

    def _save(self) -> dict[str, float]:
        progress = self.progress
        policy = self.learner.policy()
        scores = _validate(self.scenarios[0], dict.fromkeys(self.learners, policy))
        progress.curve.append({"minutes": progress.seconds / 60, "decisions": progress.decisions, **scores})
        if self.self_play:
            self.pool = [*self.pool[1 - POOL_SIZE :], policy]
        if self.self_play and not self.method.module:
            policy.save(self.out / "pool" / f"{len(progress.curve):06}.safetensors")
            remove_output(self.out / "pool" / f"{len(progress.curve) - POOL_SIZE:06}.safetensors")
        notes = {"progress": json.dumps(asdict(progress)), **spaces_note(self.learner.spaces)}
        write_arrays(self.checkpoint, "checkpoint", self.learner.state(), notes)
        self._publish(policy)
        return scores

    def _publish(self, policy: Policy) -> None:
        progress = self.progress
        policy.save(self.policy_path)
        write_output(self.out / "progress.json", json.dumps(asdict(progress), indent=1))
        if progress.finished or len(progress.curve) % 4 == 0:
            with output_file(self.out / "learning_curve.png") as file:
                learning_curve(progress.curve, progress.scripts).savefig(file, format="png")
