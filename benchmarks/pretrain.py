"""Trains a policy for each label that is named, on one core, into DIR/LABEL. `bundle` then makes `pretrained` of them.

pretrain.py DIR [LABEL[=DECISIONS]]... [bundle] [pictures]
The same decisions give the same policy. More go on from the last.
"""

import json
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import agents
from agents.policies.policy import Policy
from market_env.plots.learning import learning_curve
from scenarios.schema.scenario import FLAGSHIP_ROLES

BUNDLED = Path(__file__).parents[1] / "agents" / "scripted"
PAGES = Path(__file__).parents[1] / "docs" / "games"
PICTURES = {
    "reserve_price": ("day", {"seat": "house_0"}),
    "one_lab": ("gantt", {"seat": "tenant_0"}),
    "nine_labs": ("auction", {}),
    "two_brokers": ("day", {"seat": "broker_0"}),
    "company": ("day", {"seat": "finops_0"}),
}
BOLD = {"lr": 1.5e-3, "train_batch_size": 2000, "minibatch_size": 256}
FILES = {  # by label, the bundled policy that it becomes
    **{role: f"pretrained_full_{role}" for role in FLAGSHIP_ROLES},
    **{game: f"pretrained_{game}" for game in ("one_lab", "nine_labs", "company")},
    "two_brokers_full": "pretrained_two_brokers",
    "baseline": "pretrained",
}


@dataclass
class Run:
    scenario: str
    seats: list[str] | None  # or the game's own
    decisions: int
    options: dict = field(default_factory=dict)


RUNS = {
    "tenant": Run("open_market", ["tenant_0"], 2_000_000, {"start_from": "expert", "config": {"clone_effort": 2}}),
    "broker": Run("open_market", ["broker_0"], 120_000, {"start_from": "merchant"}),
    "finops": Run("open_market", ["finops_0"], 250_000, {"start_from": "treasurer"}),
    # A node's credit has little noise, so this one can take larger steps than a clone usually does.
    "operator": Run("open_market", ["operator_0"], 80_000, {"start_from": "site_manager", "config": BOLD}),
    "repeated_auction": Run("repeated_auction", None, 200_000, {"validation_seeds": 2}),
    "private_values": Run("private_values", None, 200_000, {"validation_seeds": 8}),
    "reserve_price": Run("reserve_price", None, 300_000, {"validation_seeds": 8}),
    "one_lab": Run("one_lab", None, 1_000_000),
    "nine_labs": Run("nine_labs", None, 1_000_000, {"validation_seeds": 4}),
    "two_brokers": Run("two_brokers", None, 400_000, {"validation_seeds": 8}),
    # Only `full` has the leases and forwards that `merchant` deals in, so this is the game's shipped broker.
    "two_brokers_full": Run("two_brokers", ["broker_0"], 120_000, {"start_from": "merchant", "spaces": "full"}),
    "company": Run("company", None, 1_000_000, {"validation_seeds": 8}),
    "baseline": Run("baseline", ["tenant_0"], 2_000_000),
}


def train(folder, label, decisions):
    run = RUNS[label]
    start_s = time.process_time()
    options = {"steps": decisions or run.decisions, "validation_seeds": 32, "resume": True, "workers": 1} | run.options
    print(agents.train(run.scenario, run.seats, out=folder / label, **options))
    print(f"{label} took {(time.process_time() - start_s) / 60:.1f} CPU minutes", flush=True)


def bundle(folder):
    for label, name in FILES.items():
        if (folder / label).exists():
            policy = Policy.load(folder / label / "policy.safetensors")
            (BUNDLED / f"{name}.safetensors").unlink(missing_ok=True)  # or a copy of it would be kept
            policy.save(BUNDLED / f"{name}.safetensors")


def pictures(folder):
    """For the games' pages: an episode of scripts, and the learning curve of the game's run."""
    for game in agents.games.GAMES:
        progress = json.loads((folder / ("tenant" if game == "open_market" else game) / "progress.json").read_text())
        learning_curve(progress["curve"], dict(list(progress["scripts"].items())[:3])).savefig(
            PAGES / f"{game}_curve.png", dpi=70
        )
        kind, options = PICTURES.get(game, ("market", {}))
        agents.play(game, 1).plot(kind, **options).savefig(PAGES / f"{game}.png", dpi=70)


if __name__ == "__main__":
    for word in sys.argv[2:] or [*RUNS, "bundle", "pictures"]:
        if word in ("bundle", "pictures"):
            {"bundle": bundle, "pictures": pictures}[word](Path(sys.argv[1]))
        else:
            label, _, decisions = word.partition("=")
            train(Path(sys.argv[1]), label, int(decisions or 0))
