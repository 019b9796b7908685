"""Allocation on Alibaba's cluster, against the published means."""

import time
from statistics import fmean

import pandas as pd
from common import DATA, show

from market_env.planning.packing import pack

PUBLISHED = {"random": "Random", "best_fit": "BestFit", "fgd": "FGD"}
SEEDS = range(3)

if __name__ == "__main__":
    published, rows, slowest_s = pd.read_csv(DATA / "jobs/fgd_expected_allocation.csv"), [], 0.0
    for pods in ("default", "gpuspec33", "multigpu50"):
        rows.append([pods])
        for policy, theirs in PUBLISHED.items():
            start = time.process_time()
            files = DATA / "jobs/openb_node_list_gpu_node.csv", DATA / f"jobs/openb_pod_list_{pods}.csv"
            ours = fmean(pack(*files, policy, seed)["allocation_pct"] for seed in SEEDS)
            slowest_s = max(slowest_s, (time.process_time() - start) / len(SEEDS))
            runs = published[published.workload.str.endswith(pods) & published.sc_policy.str.endswith(theirs)]
            rows[-1].append(f"{ours:.2f} ({runs['130'].mean():.2f})")
    show(
        f"Allocation (%), mean of {len(SEEDS)} seeds (published); slowest run {slowest_s:.1f} s",
        ("pods", *PUBLISHED),
        rows,
    )
