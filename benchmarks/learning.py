"""Trained policies against the scripts, on seeds that neither training nor tuning uses.

learning.py tenant POLICY...   each against every script on baseline, and the first on other scenarios
learning.py seeds DIR          the three tenants that pretrain.py trains on open_market, against `hedger`
learning.py graphs DIR         the `deep_graph` and `deep_flat` runs of pretrain.py, on their own and on larger graphs
learning.py speed              the batched path, and a user's module in it, against stock RLlib
"""

import runpy
import sys
import tempfile
import time
from pathlib import Path

from common import scores, show, spread

from agents.catalogue import names_for
from agents.workers import Workers
from scenarios import load
from scenarios.schema.scenario import role_of

SEEDS = range(800)
DOCS = Path(__file__).parents[1] / "docs"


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


def seeds(folder):
    policies = [f"{folder}/tenant{ending}/policy.safetensors" for ending in ("", "_seed_2", "_seed_3")]
    script, *own = scores(["hedger", *policies], "open_market", "tenant_0", range(400)).values()
    show("Dollars over hedger", ("training seed", "paired gain"), enumerate((spread(a - script) for a in own), 1))


def graphs(folder):
    policies = [f"{folder}/deep_{name}/policy.safetensors" for name in ("graph", "flat")]
    larger = load("deep_graphs", {"seats.tenant_0.arrivals.0.workflow_jobs": [14, 20]})
    rows = []
    for name, scenario in (("as in training", load("deep_graphs")), ("larger", larger)):
        graph, flat = scores(policies, scenario, "tenant_0", range(200)).values()
        rows.append((name, spread(graph), spread(flat), spread(graph - flat)))
    show("Dollars on deep_graphs", ("graphs", "graph policy", "flat policy", "paired gain"), rows)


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
    {"tenant": tenant, "seeds": seeds, "graphs": graphs, "speed": speed}[sys.argv[1]](*sys.argv[2:])
