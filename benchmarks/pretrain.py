"""Trains a policy for each label that is named, on one core, into DIR/LABEL. `bundle` then makes `pretrained` of them.

pretrain.py DIR [LABEL[=DECISIONS]]... [bundle]     The same decisions give the same policy. More go on from the last.
"""

import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import agents
from agents.policies.policy import Policy
from scenarios.schema.scenario import FLAGSHIP_ROLES

BUNDLED = Path(__file__).parents[1] / "agents" / "scripted"
SCRIPTS = ["planner", "merchant", "treasurer", "site_manager"]
BOLD = {"lr": 1.5e-3, "train_batch_size": 2000, "minibatch_size": 256}
ALL_SEATS = [f"{role}_0" for role in FLAGSHIP_ROLES]


@dataclass
class Run:
    seats: list[str]
    decisions: int
    options: dict = field(default_factory=dict)
    scenario: str = "open_market"


RUNS = {
    "tenant": Run(["tenant_0"], 1_000_000, {"start_from": "planner"}),
    "broker": Run(["broker_0"], 120_000, {"start_from": "merchant"}),
    "finops": Run(["finops_0"], 250_000, {"start_from": "treasurer"}),
    # A node's credit has little noise, so this one can take larger steps than a clone usually does.
    "operator": Run(["operator_0"], 80_000, {"start_from": "site_manager", "validation_seeds": 24, "config": BOLD}),
    "together": Run(ALL_SEATS, 160_000, {"start_from": SCRIPTS, "validation_seeds": 16}),
    # For scenarios on the older, smaller spaces.
    "baseline": Run(["tenant_0"], 2_000_000, scenario="baseline"),
}


def train(folder, label, decisions):
    run = RUNS[label]
    start_s = time.process_time()
    steps = decisions or run.decisions
    print(agents.train(run.scenario, run.seats, out=folder / label, steps=steps, resume=True, workers=1, **run.options))
    print(f"{label} took {(time.process_time() - start_s) / 60:.1f} CPU minutes", flush=True)


def bundle(folder):
    made = {path.parent.name: Policy.load(path) for path in folder.glob("*/policy.safetensors")}
    if "baseline" in made:
        made["baseline"].save(BUNDLED / "pretrained.safetensors")
    if made.keys() >= set(FLAGSHIP_ROLES):
        Policy({role: made[role].by_role[role] for role in FLAGSHIP_ROLES}, "full").save(
            BUNDLED / "pretrained_full.safetensors"
        )


if __name__ == "__main__":
    for word in sys.argv[2:] or [*RUNS, "bundle"]:
        if word == "bundle":
            bundle(Path(sys.argv[1]))
        else:
            label, _, decisions = word.partition("=")
            train(Path(sys.argv[1]), label, int(decisions or 0))
