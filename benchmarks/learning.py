"""Trained policies against the scripts, on seeds that neither training nor tuning uses.

learning.py pretrained [SEAT]...   each role of `pretrained` on the flagship, against its script
learning.py games                  the policy of each game, against its best constant action and its scripts
learning.py suite DIR [GAME]...    trains the baselines and `train` three times on each game, and scores them
learning.py speed                  decisions learned from in a CPU second; it also runs on 0.3.0
"""

import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from common import show, spread

import agents
from agents.learning.validation import Validation
from agents.workers import Workers
from scenarios import load

sys.path.insert(0, str(Path(__file__).parents[1] / "docs" / "baselines"))
SEEDS = range(1000)
SCRIPTS = {"tenant_0": "planner", "broker_0": "merchant", "finops_0": "treasurer", "operator_0": "site_manager"}
SUITE_STEPS = 100_000


@cache
def scores(game, *seated):
    """Every seat's dollars on each seed, with these pairs of seat and strategy in place of the usual ones."""
    with Workers() as workers:
        return Validation(load(game), {}, 0).scores(dict(seated), workers, SEEDS)


def pretrained(*seats):
    def row(seat, script):
        usual = scores("open_market") if script == SCRIPTS[seat] else scores("open_market", (seat, script))
        learned = scores("open_market", (seat, "pretrained"))
        gains = [spread(learned[name] - usual[name]) for name in (seat, "welfare")]
        return f"`{seat}`", f"`{script}`", f"{usual[seat].mean():,.0f}", *gains

    pairs = [pair for pair in [*SCRIPTS.items(), ("tenant_0", "expert")] if pair[0] in (seats or SCRIPTS)]
    header = "seat", "script", "it earns ($)", "the policy's gain ($)", "change in welfare ($)"
    show("Against each role's script", header, (row(*pair) for pair in pairs))


def games(*names):
    def row(game, seats, scored):
        def dollars(strategy):
            """The game's other learners keep the policy."""
            seating = dict.fromkeys(load(game).learning_seats, "pretrained") | dict.fromkeys(seats, strategy)
            return scores(game, *((seat, own) for seat, own in seating.items() if own))[scored]

        gains = [spread(dollars("pretrained") - dollars(other)) for other in ("best_constant", None)]
        return f"`{game}`", f"{dollars('pretrained').mean():,.0f}", *gains

    tested = {
        "one_lab": (["tenant_0"], "tenant_0"),
        "nine_labs": (["tenant_0"], "tenant_0"),
        "two_brokers": (["broker_0"], "broker_0"),
        "company": (["finops_0", "tenant_1", "tenant_2"], "finops_0"),
        "baseline": (["tenant_0"], "tenant_0"),
    }
    header = "game", "it earns ($)", "over the best constant action ($)", "over the seat's script ($)"
    show("The games' policies", header, (row(game, *tested[game]) for game in names or tested))


class ByRole:
    """One strategy that plays several roles, each with its own network."""

    def __init__(self, networks):
        self.players = {role: agents.as_strategy(network.greedy) for role, network in networks.items()}
        self.roles = tuple(networks)

    def act(self, view):
        return self.players[view.role].act(view)


def suite(folder, *names):
    import ippo
    import mappo

    def independent(game, seed):
        snapshots = ippo.train(lambda: agents.parallel_env(game), ippo.Settings(SUITE_STEPS, seed))
        return ByRole(snapshots[max(snapshots)])

    def ours(game, seed):
        options = {"steps": SUITE_STEPS, "seed": seed, "workers": 1, "validation_seeds": 4, "resume": True}
        return agents.train(game, out=Path(folder, f"{game}_{seed}"), **options).policy

    methods = {
        "IPPO": independent,
        "MAPPO": lambda *run: ByRole(mappo.train(run[0], SUITE_STEPS, run[1])),
        "train": ours,
    }
    for game in names or ("one_lab", "nine_labs", "two_brokers", "company"):
        runs = {name: [method(game, seed) for seed in range(3)] for name, method in methods.items()}
        table = agents.benchmark(runs, games=[game]).table().query("task != 'all'")
        show(game, table.columns, table.values)


def speed():
    """With `train`'s own defaults, in one process, and without its validation."""
    from agents.learning.training import Training

    def rate(name):
        with tempfile.TemporaryDirectory() as folder:
            run = Training([load(name)], ["tenant_0"], Path(folder), seed=0, self_play=False, resume=False)
            run.progress.dollars_per_unit.setdefault("tenant", 300.0)
            run.round(Workers(1), 1.0)
            before, start = run.progress.decisions, time.process_time()
            for _ in range(6):
                run.round(Workers(1), 1.0)
            return (run.progress.decisions - before) / (time.process_time() - start)

    rows = [(f"`{name}`", f"{rate(name):,.0f}") for name in ("open_market", "baseline")]
    show("Decisions trained on", ("scenario", "in a CPU second"), rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pretrained, games, suite, speed)}
    parts[sys.argv[1]](*sys.argv[2:])
