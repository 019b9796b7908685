"""Trains a policy for each label that is named, on one core, into DIR/LABEL, and bundles those of `pretrained`.

pretrain.py DIR [LABEL[=DECISIONS]]...     The same decisions give the same policy. More go on from the last run.
"""

import sys
from pathlib import Path

from agents.learning.policy import Policy
from agents.learning.training import Method, Training
from agents.workers import Workers
from scenarios import load

BUNDLED = Path(__file__).parents[1] / "agents" / "scripted"
# Scenario, seat, spaces, training seed, decisions.
RUNS = {
    "tenant": ("open_market", "tenant_0", "open", 1, 1_000_000),
    "broker": ("open_market", "broker_0", "open", 1, 500_000),
    "finops": ("open_market", "finops_0", "open", 1, 500_000),
    "operator": ("open_market", "operator_0", "open", 1, 500_000),
    "baseline": ("baseline", "tenant_0", "flat", 1, 2_000_000),
    "tenant_seed_2": ("open_market", "tenant_0", "open", 2, 1_000_000),
    "tenant_seed_3": ("open_market", "tenant_0", "open", 3, 1_000_000),
    "deep_graph": ("deep_graphs", "tenant_0", "graph", 1, 300_000),
    "deep_flat": ("deep_graphs", "tenant_0", "flat", 1, 300_000),
}
ROLES = ("tenant", "broker", "finops", "operator")

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for label, _, steps in (word.partition("=") for word in sys.argv[2:] or RUNS):
        name, seat, spaces, seed, usual = RUNS[label]
        run = Training(
            [load(name)], [seat], folder / label, seed=seed, self_play=False, resume=True, method=Method(spaces)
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
