"""Trains a policy for each label that is named, on one core, into DIR/LABEL, and bundles those of `pretrained`.

pretrain.py DIR [LABEL[=DECISIONS]]...     The same decisions give the same policy. More go on from the last run.
"""

import sys
from pathlib import Path

from agents.learning.settings import PpoSettings
from agents.learning.training import Method, Training
from agents.policies.policy import Policy
from agents.tuned import tuned
from agents.workers import Workers
from market_env.spaces.parts.service import SERVICE_HEADS
from scenarios import load
from scenarios.schema.scenario import role_of

BUNDLED = Path(__file__).parents[1] / "agents" / "scripted"
# Scenario, seat, spaces, training seed, decisions.
RUNS = {
    "tenant": ("open_market", "tenant_0", "open", 1, 3_500_000),
    "broker": ("open_market", "broker_0", "open", 1, 1_200_000),
    "finops": ("open_market", "finops_0", "open", 1, 1_100_000),
    "operator": ("open_market", "operator_0", "open", 1, 1_200_000),
    "baseline": ("baseline", "tenant_0", "flat", 1, 2_000_000),
    "tenant_seed_2": ("open_market", "tenant_0", "open", 2, 1_500_000),
    "tenant_seed_3": ("open_market", "tenant_0", "open", 3, 1_500_000),
    "deep_graph": ("deep_graphs", "tenant_0", "graph", 1, 400_000),
    "deep_flat": ("deep_graphs", "tenant_0", "flat", 1, 400_000),
}
ROLES = ("tenant", "broker", "finops", "operator")
SERVING = [head.name for head in SERVICE_HEADS]
# A block or an allowance pays hours later, in ways that the critic cannot see, so lambda is high for those roles.
PPO = {
    "broker": {"lr": 3e-3, "lambda_": 0.97},
    "finops": {
        "lr": 3e-3,
        "lambda_": 0.97,
        "hold": ["keep", "cut_seats", "self_host", "thrift", "term_share", "term_price", "accept", *SERVING],
    },
    "operator": {"gamma": 0.7, "lr": 3e-3, "train_batch_size": 6144, "hold": ["placement", "gather", "maintain"]},
}


def steady(h100_nodes):
    """open_market, full of jobs that outlast the day. Jobs that come and go drown the cents that a setting earns."""
    jobs = {"gpus": 200, "gangs": {8: 1}, "duration_s": [200_000, 300_000], "workflow_jobs": [1, 1]}
    seats = {"tenant_0": {"strategy": "truthful", "budget": 1e6, "arrivals": [jobs]}}
    changes = {"seats": seats | {"operator_0": {"budget": 900}}, "jobs": [], "nodes.0.count": h100_nodes}
    return load("open_market", changes | {"nodes.2.count": 9 - h100_nodes, "shocks": None, "cloud": None})


def scenarios(name, seat):
    return [steady(count) for count in (8, 6, 4)] if seat == "operator_0" else [load(name)]


def method(seat, scenario, spaces):
    """On open_market, learning starts from the best fixed action, but for a broker, whose best is to buy nothing."""
    role = role_of(seat)
    if scenario != "open_market":
        return Method(spaces)
    start = {} if role == "broker" else tuned()["best_constant"][role]["uniform/open"]
    start = start | {"keep": 0} if role == "finops" else start  # it sets each team's allowance instead
    return Method(spaces, ppo=PpoSettings(start=start, **PPO.get(role, {})))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for label, _, steps in (word.partition("=") for word in sys.argv[2:] or RUNS):
        name, seat, spaces, seed, usual = RUNS[label]
        run = Training(
            scenarios(name, seat),
            [seat],
            folder / label,
            seed=seed,
            self_play=False,
            resume=True,
            method=method(seat, name, spaces),
        )
        list(run.run(0, Workers(1), int(steps or usual)))
        last, script = run.progress.curve[-1], max(run.progress.scripts[seat].values())
        print(
            f"{label}: ${last[seat]:,.0f} against the best script's ${script:,.0f}, in {last['minutes']:.1f} minutes",
            flush=True,
        )
    made = {path.parent.name: Policy.load(path) for path in folder.glob("*/policy.safetensors")}
    if "baseline" in made:
        made["baseline"].save(BUNDLED / "pretrained.safetensors")
    if made.keys() >= set(ROLES):
        Policy({role: made[role].by_role[role] for role in ROLES}, "open").save(BUNDLED / "pretrained_open.safetensors")
