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
BOLD = {"lr": 1.5e-3, "train_batch_size": 2000, "minibatch_size": 256}
GAMES = ("one_lab", "nine_labs", "two_brokers", "company")


@dataclass
class Run:
    scenario: str
    seats: list[str] | None  # or the game's own
    decisions: int
    options: dict = field(default_factory=dict)


RUNS = {
    "tenant": Run("open_market", ["tenant_0"], 1_000_000, {"start_from": "expert", "config": {"clone_effort": 2}}),
    "broker": Run("open_market", ["broker_0"], 120_000, {"start_from": "merchant"}),
    "finops": Run("open_market", ["finops_0"], 250_000, {"start_from": "treasurer"}),
    # A node's credit has little noise, so this one can take larger steps than a clone usually does.
    "operator": Run("open_market", ["operator_0"], 80_000, {"start_from": "site_manager", "config": BOLD}),
    "one_lab": Run("one_lab", None, 1_000_000),
    "nine_labs": Run("nine_labs", None, 1_000_000, {"validation_seeds": 4}),
    "two_brokers": Run("two_brokers", None, 400_000, {"validation_seeds": 8}),
    "company": Run("company", None, 500_000, {"validation_seeds": 8}),
    "baseline": Run("baseline", ["tenant_0"], 2_000_000),
}


def train(folder, label, decisions):
    run = RUNS[label]
    start_s = time.process_time()
    options = {"steps": decisions or run.decisions, "validation_seeds": 32, "resume": True, "workers": 1} | run.options
    print(agents.train(run.scenario, run.seats, out=folder / label, **options))
    print(f"{label} took {(time.process_time() - start_s) / 60:.1f} CPU minutes", flush=True)


def bundle(folder):
    made = {path.parent.name: Policy.load(path) for path in folder.glob("*/policy.safetensors")}
    for label in made.keys() & {*GAMES, "baseline"}:
        made[label].save(
            BUNDLED / ("pretrained.safetensors" if label == "baseline" else f"pretrained_{label}.safetensors")
        )
    for role in made.keys() & set(FLAGSHIP_ROLES):
        made[role].save(BUNDLED / f"pretrained_full_{role}.safetensors")


if __name__ == "__main__":
    for word in sys.argv[2:] or [*RUNS, "bundle"]:
        if word == "bundle":
            bundle(Path(sys.argv[1]))
        else:
            label, _, decisions = word.partition("=")
            train(Path(sys.argv[1]), label, int(decisions or 0))
