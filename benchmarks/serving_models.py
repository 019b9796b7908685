"""The per-tick model against the request-level one, the latter's speed, and the best fixed settings."""

import itertools
import time

import numpy as np
import pandas as pd
from common import DATA

from agents import Match, play
from market_env.orders import bid_for_capacity
from scenarios import load

AZURE = DATA / "requests/AzureLLMInferenceTrace_conv.csv"
SERVICE = "seats.tenant_0.service"
MIXES = {
    "512": [{}],
    "chat": [{"prompt_tokens": [32, 512], "output_tokens": [128, 512]}],
    "mixed": [{"weight": 0.7, "prompt_tokens": [32, 128]}, {"weight": 0.3, "prompt_tokens": [4096, 8192]}],
}


class Hold:
    def __init__(self, gpus):
        self.gpus = gpus

    def act(self, view):
        return [bid_for_capacity(self.gpus, 3)]


def served(changes, replicas, backend):
    result = play(
        "static_workload", 0, {"tenant_0": Hold(replicas)}, overrides=changes | {f"{SERVICE}.backend": backend}
    )
    return result.serving.tokens_per_s.mean(), result.summary["seats"]["tenant_0"]["requests"]["slo_compliance"]


def agreement(tick_s, ticks):
    rows = []
    for mix, replicas, load_ in itertools.product(MIXES, (1, 4), (0.2, 0.5, 0.7, 0.85, 1, 1.3, 2, "burst")):
        changes = {"tick_s": tick_s, "ticks": ticks, f"{SERVICE}.lengths": MIXES[mix]}
        most = replicas * Match("static_workload", overrides=changes).view("tenant_0").service.replica_requests_per_s
        burst = {"mean": 0.5 * most, "steps": [[60, 1.6 * most], [120, 0.5 * most]]}
        changes[f"{SERVICE}.requests_per_s"] = burst if load_ == "burst" else load_ * most
        (quick, quick_slo), (exact, exact_slo) = (served(changes, replicas, b) for b in ("per_tick", "request_level"))
        rows.append((load_, 100 * abs(quick / exact - 1), 100 * abs(quick_slo - exact_slo)))
    table = pd.DataFrame(rows, columns=["load", "throughput_pct", "slo_points"])
    print(
        f"Gap between the two models with ticks of {tick_s} s, by load over capacity (burst: 0.5, then 1.6, then 0.5)"
    )
    print(
        table.groupby("load", sort=False).agg(["median", "max"]).round(1), table.iloc[:, 1:].median().round(2), sep="\n"
    )


def speed():
    changes = {"ticks": 704, f"{SERVICE}.trace": str(AZURE), f"{SERVICE}.backend": "request_level"}
    scenario = load("static_workload", changes)
    for replicas in (1, 2, 4):
        start = time.process_time()
        Match(scenario, 0, {"tenant_0": Hold(replicas)}, record=False).run()
        print(f"Azure's hour on {replicas} H100: {704 * 5 / (time.process_time() - start):,.0f} times real time")


def best_settings():
    grid = {
        "batch_cap": (32, 128, 512),
        "kv_budget_fraction": (0.3, 0.9),
        "speculation_depth": (0, 2, 5),
        "quantization_tier": ("FP16", "INT8", "INT4"),
        "prefill_decode_split": (False, True),
        "priority_routing": (False, True),
    }
    for name in ("static_workload", "bursty_workload", "adversarial_multitenant"):

        def reward(settings, name=name):
            scenario = load(name, {f"{SERVICE}.settings": settings})
            return np.mean([Match(scenario, seed, record=False).run().scores()["tenant_0"] for seed in range(3)])

        # The defaults come first, so that they win a tie.
        options = [{}, *(dict(zip(grid, values)) for values in itertools.product(*grid.values()))]
        best = max(options, key=lambda settings: round(reward(settings), 4))
        print(f"{name}: defaults earn {reward({}):.3f}; {best or 'they'} earn {reward(best):.3f}")


if __name__ == "__main__":
    agreement(5, 48)
    agreement(60, 12)
    if AZURE.exists():
        speed()
    best_settings()
