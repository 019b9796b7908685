"""A training run: sample, learn, validate and checkpoint until its time is up."""

import gc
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
from agents.learning.policy import Policy, read_arrays, write_arrays
from agents.learning.sampling import TWINS, Batch, Sampling, sample
from agents.match import Match, Seating
from agents.workers import Workers
from market_env.game import ENV_VERSION
from market_env.plots.learning import learning_curve
from scenarios.errors import InputError, unknown
from scenarios.files import replacing, write_atomically
from scenarios.schema.scenario import Scenario, role_of

ROUND_DECISIONS = 12_000  # for each learning seat, between updates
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


class Training:
    """Seats of one role share a network. The first scenario is the one that it is validated on."""

    def __init__(
        self,
        scenarios: Sequence[Scenario],
        learners: Sequence[str],
        out: Path,
        seed: int,
        self_play: bool,
        resume: bool,
    ) -> None:
        for scenario in scenarios:
            for seat in learners:
                if seat not in scenario.seats:
                    raise InputError(f"{scenario.source}: {unknown('seat', seat, scenario.seats)}")
        self.scenarios, self.learners, self.out = scenarios, tuple(dict.fromkeys(learners)), out
        self.seed, self.self_play = seed, self_play
        settings = {
            "scenarios": [scenario.fingerprint for scenario in scenarios],
            "learners": list(self.learners),
            "seed": seed,
            "self_play": self_play,
        }
        self.progress = Progress(settings)
        self.learner = Learner(sorted({role_of(seat) for seat in learners}), seed)
        self.checkpoint = out / "checkpoint.safetensors"
        if self.checkpoint.exists():
            if not resume:
                raise InputError(f"{out} holds a run; add --resume to go on with it, or choose another folder")
            arrays, notes = read_arrays(self.checkpoint, "checkpoint")
            self.progress = Progress(**json.loads(notes["progress"]))
            if notes["env_version"] != str(ENV_VERSION):  # bundled scenarios and scores change with the rules
                self.progress.settings["scenarios"], self.progress.scripts = settings["scenarios"], {}
            for key in (key for key in settings if settings[key] != self.progress.settings[key]):
                raise InputError(f"{out}: that run had other {key}; resume it with the command that began it")
            self.learner.restore(arrays)
        self.pool = [Policy.load(path) for path in sorted(out.glob("pool/[0-9]*.safetensors"))]

    def run(self, minutes: float, workers: Workers) -> Iterator[float]:
        """Yields the share of the time used. A finished run gets `minutes` more; a killed one, what was left."""
        progress = self.progress
        if progress.finished:
            progress.leg_from_s, progress.finished = progress.seconds, False
        started = time.monotonic() - progress.seconds
        if not progress.scripts:
            self._score_scripts(workers)
            self._save()
        saved_s = progress.seconds
        gc.freeze()  # or every full collection would walk through all of torch and Ray
        with SummaryWriter(str(self.out / "tensorboard"), purge_step=progress.decisions + 1) as board:
            while not progress.finished:
                before_s = time.monotonic() - started
                used = (before_s - progress.leg_from_s) / (60 * minutes)
                # The learning rate falls to nothing over the whole run, earlier commands included.
                figures = self.round(workers, max(1 - before_s / (progress.leg_from_s + 60 * minutes), 0.02))
                progress.seconds = time.monotonic() - started
                progress.finished = 2 * progress.seconds - before_s >= progress.leg_from_s + 60 * minutes
                if progress.finished or progress.seconds - saved_s >= min(CHECKPOINT_S, 6 * minutes):
                    figures |= {f"validation/{name}": value for name, value in self._save().items()}
                    saved_s = time.monotonic() - started
                for name, value in figures.items():
                    board.add_scalar(name, value, progress.decisions)
                yield 1.0 if progress.finished else used

    def _score_scripts(self, workers: Workers) -> None:
        scenario, progress = self.scenarios[0], self.progress
        for seat in self.learners:
            scripts = _scripts_for(seat)
            scores = workers.map(partial(_validate, scenario), [{seat: name} for name in scripts])
            progress.scripts[seat] = {name: score[seat] for name, score in zip(scripts, scores)}
            # What a seat stands to win or lose sets the scale of its rewards.
            stakes = max(max(map(abs, progress.scripts[seat].values())), 1e-3) / 4
            role = role_of(seat)
            progress.dollars_per_unit[role] = max(progress.dollars_per_unit.get(role, 0.0), stakes)

    def round(self, workers: Workers, rate_share: float, decisions: int = ROUND_DECISIONS) -> dict[str, float]:
        """One batch and one update."""
        progress, weights = self.progress, self.learner.weights()
        luck = Random(f"{self.seed}/{progress.rounds}")
        parts = max(4, workers.count, len(self.scenarios))
        tasks = []
        for part in range(parts):
            scenario = self.scenarios[(progress.rounds * parts + part) % len(self.scenarios)]
            count = max(decisions // (parts * TWINS * scenario.ticks), 1)
            games = [(TRAINING_SEEDS + luck.getrandbits(48), self._rivals(scenario, luck)) for _ in range(count)]
            tasks.append(Sampling(scenario, self.learners, games, weights, progress.dollars_per_unit))
        by_role: dict[str, list[Batch]] = {}
        for batches in workers.map(sample, tasks):
            for seat, batch in batches.items():
                by_role.setdefault(role_of(seat), []).append(batch)
        joined = {
            role: {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
            for role, batches in by_role.items()
        }
        progress.rounds += 1
        progress.decisions += sum(len(batch["obs"]) for batch in joined.values())
        figures = {f"{role}/dollars_per_tick": float(batch["dollars"].mean()) for role, batch in joined.items()}
        return figures | self.learner.update(joined, rate_share)

    def _rivals(self, scenario: Scenario, luck: Random) -> Seating:
        """In self-play, each other seat of a learning role keeps its script, or gets another or a past policy."""
        rivals: dict[str, StrategyLike] = {}
        for seat in scenario.seats if self.self_play else ():
            if seat not in self.learners and role_of(seat) in self.learner.roles and luck.random() < 2 / 3:
                past = self.pool and luck.random() < 0.5
                rivals[seat] = luck.choice(self.pool) if past else luck.choice(_scripts_for(seat))
        return rivals

    def _save(self) -> dict[str, float]:
        progress, policy = self.progress, Policy(self.learner.weights())
        scores = _validate(self.scenarios[0], dict.fromkeys(self.learners, policy))
        progress.curve.append({"minutes": progress.seconds / 60, "decisions": progress.decisions, **scores})
        write_arrays(self.checkpoint, "checkpoint", self.learner.state(), {"progress": json.dumps(asdict(progress))})
        policy.save(self.out / "policy.safetensors")
        if self.self_play:
            self.pool = [*self.pool[1 - POOL_SIZE :], policy]
            policy.save(self.out / "pool" / f"{len(progress.curve) % POOL_SIZE}.safetensors")
        write_atomically(self.out / "progress.json", json.dumps(asdict(progress), indent=1))
        if progress.finished or len(progress.curve) % 4 == 0:
            with replacing(self.out / "learning_curve.png") as file:
                learning_curve(progress.curve, progress.scripts).savefig(file, format="png")
        return scores
