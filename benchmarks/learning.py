"""Trained policies against the scripts, on seeds that neither training nor tuning uses.

learning.py tenant POLICY...   each against every script on baseline, and the first on other scenarios
learning.py roles DIR          trains each other seat, then all at once, into DIR
learning.py speed              the batched path against stock RLlib
"""

import runpy
import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import scores, show, spread

from agents import Match
from agents.catalogue import names_for
from agents.workers import Workers
from scenarios import load
from scenarios.schema.scenario import role_of

SEEDS = range(800)
ROLE_MINUTES = 4.0


def against_best(policies, scenario, seat, seeds):
    scripts = [name for name in names_for(role_of(seat)) if name not in ("pretrained", "random")]
    # Only the three scripts that lead on the first seeds are played on all.
    first = scores(scripts, scenario, seat, seeds[:40])
    scripts = sorted(scripts, key=lambda name: -first[name].mean())[:3]
    own = scores([*scripts, *policies], scenario, seat, seeds)
    best = max(scripts, key=lambda name: own[name].mean())
    for policy in policies:
        gain = own[policy] - own[best]
        yield (
            f"{own[policy].mean():,.1f}",
            f"{best} {own[best].mean():,.1f}",
            spread(gain),
            f"{gain.mean() / abs(own[best].mean()):+.1%}",
        )


def tenant(*policies):
    header = "policy's reward", "best script", "paired gain", "share"
    show(
        "baseline",
        ("policy", *header),
        [(p, *row) for p, row in zip(policies, against_best(policies, load(), "tenant_0", SEEDS))],
    )
    others = ("tight_capacity", "price_shock", "policy_shift", "job_mix")
    show(
        policies[0],
        ("scenario", *header),
        [(n, *next(against_best(policies[:1], load(n), "tenant_0", range(100)))) for n in others],
    )


def roles(folder):
    from agents.learning.training import Training

    def train(name, seats, minutes, label):
        training, sizes_mb = Training([load(name)], seats, Path(folder, label), 0, False, True), []
        if not training.progress.finished:
            sizes_mb = [round(psutil.Process().memory_info().rss / 1e6) for _ in training.run(minutes, Workers(1))]
            print(
                f"{label}: {training.progress.decisions:,} decisions; memory (MB) {sizes_mb[:: len(sizes_mb) // 5 + 1]}"
            )
        return str(training.out / "policy.safetensors")

    seats = [
        ("baseline", "broker_0"),
        ("make_or_buy", "finops_0"),
        ("thermal_management", "operator_0"),
        ("bursty_workload", "tenant_0"),
    ]
    rows = [
        (n, seat, *next(against_best([train(n, [seat], ROLE_MINUTES, n)], load(n), seat, range(100))))
        for n, seat in seats
    ]
    show(
        f"{ROLE_MINUTES} minutes on one core",
        ("scenario", "seat", "policy's reward", "best script", "paired gain", "share"),
        rows,
    )
    everyone = dict.fromkeys(load().seats, train("baseline", list(load().seats), 2 * ROLE_MINUTES, "all"))
    rows = []
    for label, seating in (("scripts", {}), ("all learning", everyone)):
        runs = [Match("baseline", seed, seating, record=False).run().scores() for seed in range(100)]
        rows.append(
            (label, *(spread([run[key] for run in runs]) for key in ("mean_price", "utilization", "welfare", "house")))
        )
    show("Every seat at once", ("", "mean price", "utilisation", "welfare", "the cluster owner's income"), rows)


def speed():
    """All eight seats learn on both paths, with three epochs of minibatches of 1,024, in one process."""
    from agents.learning.ray_start import ray_session
    from agents.learning.training import Training

    with ray_session(cpus=1), tempfile.TemporaryDirectory() as folder:
        ours = Training([load()], list(load().seats), Path(folder), 0, False, False)
        ours.progress.dollars_per_unit = dict.fromkeys(ours.learner.roles, 250.0)
        stock = runpy.run_path(str(Path(__file__).parents[1] / "docs/stock_rllib.py"))["build"]()

        def stock_decisions():
            return sum(stock.train()["env_runners"]["num_agent_steps_sampled"].values())

        def our_decisions():
            before = ours.progress.decisions
            ours.round(Workers(1), 1.0, 3072)
            return ours.progress.decisions - before

        rates = []
        for step in (stock_decisions, our_decisions):
            step()
            start = time.process_time()
            rates.append(sum(step() for _ in range(3)) / (time.process_time() - start))
    print(f"Decisions per CPU second: stock {rates[0]:,.0f}, batched {rates[1]:,.0f}: {rates[1] / rates[0]:.1f} times")


if __name__ == "__main__":
    {"tenant": tenant, "roles": roles, "speed": speed}[sys.argv[1]](*sys.argv[2:])
