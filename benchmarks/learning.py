"""Trained policies against the scripts, on seeds that neither training nor tuning uses.

learning.py pretrained [POLICY=SEAT]...   each role of `pretrained`, or these policies, against the best script
learning.py clones DIR [SEAT]...          trains a clone of each script, and gives the share of its lead that it keeps
learning.py scratch DIR [SEED]...         trains tenants from nothing for five minutes on one core, against `hedger`
learning.py suite DIR                     our baselines on the benchmark, after `clones` and `scratch` in the same DIR
learning.py together POLICY               four roles that learned together, each against its script in the same world
learning.py speed                         the batched path, and a user's module in it, against stock RLlib
"""

import runpy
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
from scenarios.schema.scenario import FLAGSHIP_ROLES, role_of

SEEDS = range(1000)
DOCS = Path(__file__).parents[1] / "docs"
FLAGSHIP = load("open_market")
SCRIPTS = {f"{role}_0": FLAGSHIP.seats[f"{role}_0"].strategy for role in FLAGSHIP_ROLES}
CLONE_EFFORTS = {"tenant_0": 3}  # a price and a place for each job are the most to learn


@cache
def scores(*seated):
    """Every seat's dollars on each seed, with these pairs of seat and strategy in place of the usual ones."""
    with Workers() as workers:
        return Validation(FLAGSHIP, {}, 0).scores(dict(seated), workers, SEEDS)


def pretrained(*given):
    pairs = [word.split("=") for word in given] or [("pretrained", seat) for seat in SCRIPTS]

    def row(policy, seat):
        learned = scores((seat, policy))
        gains = [spread(learned[name] - scores()[name]) for name in (seat, "welfare")]
        return f"`{seat}`", f"`{SCRIPTS[seat]}`", f"{scores()[seat].mean():,.0f}", *gains

    header = "seat", "best script", "it earns ($)", "the policy's gain ($)", "change in welfare ($)"
    show("Against each role's best script", header, (row(*pair) for pair in pairs))


def clones(folder, *seats):
    def row(seat):
        from agents.learning.settings import PpoSettings
        from agents.learning.training import Method, Training

        method = Method(start_from=[SCRIPTS[seat]], ppo=PpoSettings(clone_effort=CLONE_EFFORTS.get(seat, 1)))
        run = Training([FLAGSHIP], [seat], Path(folder, seat), 0, False, True, method)
        with Workers(1) as workers:
            list(run.clone(workers))
        run.learner.policy().save(run.policy_path)
        script = scores()[seat]
        lead = script - scores((seat, "best_constant"))[seat]
        gain = scores((seat, str(run.policy_path)))[seat] - script
        return f"`{SCRIPTS[seat]}`", spread(lead), spread(gain), f"{1 + gain.mean() / lead.mean():.0%}"

    header = "script", "its lead over the best fixed action ($)", "the clone against it ($)", "lead kept"
    show("Clones", header, map(row, seats or SCRIPTS))


def scratch(folder, *training_seeds):
    def row(seed):
        policy = Path(folder, f"scratch_{seed}", "policy.safetensors")
        if not policy.exists():
            agents.train(FLAGSHIP, "tenant_0", out=policy.parent, seed=seed, minutes=5, workers=1)
        learned = scores(("tenant_0", str(policy)))["tenant_0"]
        hedger = scores(("tenant_0", "hedger"))["tenant_0"]
        return seed, spread(learned - hedger), spread(learned - scores()["tenant_0"])

    header = "training seed", "over `hedger` ($)", "over `planner` ($)"
    show("From nothing", header, (row(int(seed)) for seed in training_seeds or (1, 2, 3)))


def suite(folder):
    evolved = Path(folder, "es", "policy.safetensors")
    if not evolved.exists():
        agents.train(FLAGSHIP, "tenant_0", out=evolved.parent, algorithm="es", minutes=5, workers=1)
    methods = {
        "pretrained": "pretrained",
        "a clone of planner": Path(folder, "tenant_0", "policy.safetensors"),
        "PPO from nothing": sorted(Path(folder).glob("scratch_[123]/policy.safetensors")),
        "evolution strategies": evolved,
        "hedger": "hedger",
    }
    table = agents.benchmark(methods).table()
    show("The benchmark", table.columns, table.values)


def together(policy):
    learners = dict.fromkeys(SCRIPTS, policy)
    learned = scores(*learners.items())
    rows = [
        (f"`{seat}`", spread(learned[seat] - scores(*(learners | {seat: script}).items())[seat]))
        for seat, script in SCRIPTS.items()
    ]
    rows.append(("welfare, against all scripts", spread(learned["welfare"] - scores()["welfare"])))
    show("Four roles together", ("seat", "gain over its script, with the other three still learned ($)"), rows)


def rate(step):
    step()
    start = time.process_time()
    return sum(step() for _ in range(3)) / (time.process_time() - start)


def batched_rate(learners, module):
    from agents.learning.settings import PpoSettings
    from agents.learning.training import Method, Training

    method = Method(ppo=PpoSettings(train_batch_size=1536), module=module)
    with tempfile.TemporaryDirectory() as folder:
        ours = Training([load()], learners, Path(folder), seed=0, self_play=False, resume=False, method=method)
        ours.progress.dollars_per_unit = dict.fromkeys(map(role_of, learners), 250.0)

        def decisions():
            before = ours.progress.decisions
            ours.round(Workers(1), 1.0)
            return ours.progress.decisions - before

        return rate(decisions)


def speed():
    """The same two seats learn on each path, with three epochs of minibatches of 1,024, in one process."""
    from agents.learning.own_module import OwnModule
    from agents.learning.ray_start import ray_session

    example = runpy.run_path(str(DOCS / "stock_rllib.py"))
    with ray_session(cpus=1):
        algorithm = example["build"]().build_algo()
        stock = rate(lambda: sum(algorithm.train()["env_runners"]["num_agent_steps_sampled"].values()))
    modules = {"the bundled network": None, "own_module.py": OwnModule.read(DOCS / "own_module.py")}
    rates = {"stock RLlib": stock} | {name: batched_rate(example["LEARNERS"], own) for name, own in modules.items()}
    rows = [(name, f"{own:,.0f}", f"{own / stock:.1f}") for name, own in rates.items()]
    show("Decisions trained on", ("path", "in a CPU second", "times stock"), rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pretrained, clones, scratch, suite, together, speed)}
    parts[sys.argv[1]](*sys.argv[2:])
