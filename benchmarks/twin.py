"""How well `fit` predicts, and how long `compare` takes. Name a part to run only that.

real: the held-out days of each public log, beside the forecast that they are like the earlier ones
hidden: logs that our own schedulers made, with a policy, a size and a limit that `fit` is not told
month: a default `compare` on a month of AAIC
"""

import gzip
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import pandas as pd
from common import COMMAND, DATA, show

import agents
from agents.cluster_study.twin.policies import under_policy
from agents.cluster_study.twin.replaying import job_rows, plans_of, replay
from scenarios.from_data import log_scenario
from scenarios.progress import untracked
from scenarios.readers.any_file import read_job_log

LOGS = {
    "AAIC 2017Q4": "aaicwl-2017Q4.csv.gz",
    "AAIC 2018Q4": "aaicwl-2018Q4.csv.gz",
    "ThetaGPU": "thetagpu_2023_jan_apr.csv",
}
MONTH_S = 30 * 86400
HIDDEN_LOGS = 20


def real_row(name):
    found = agents.fit(DATA / "jobs" / LOGS[name], track=untracked).summary()
    held_out = found["held_out"]
    sides = [held_out[side] for side in ("recorded", "simulated", "naive")]
    print(json.dumps(found["fitted"] | {"reasons": found["reasons"]}), file=sys.stderr)
    return (
        name,
        f"{found['fitted']['policy']}, {found['gpus']} GPUs, {len(found['fitted']['limits'])} limits",
        " / ".join(f"{side['mean_wait_s'] / 3600:.2f}" for side in sides),
        " / ".join(f"{100 * side['share_over_1h']:.1f}" for side in sides),
        f"{held_out['correlation']:.2f}",
        "yes" if found["fits"] else "no",
    )


def real(_folder):
    header = "log", "fitted", "mean wait (h)", "over an hour (%)", "correlation", "fits"
    show("Held out: recorded / simulated / naive", header, map(real_row, LOGS))


def made_log(seed, path):
    """A busy log, and the truth behind it."""
    rng = Random(seed)
    policy = rng.choice(["fifo", "backfill", "first_fit", "multifactor"])
    gpus = 8 * rng.randint(3, 10)
    limit = rng.choice([None, {"account": "a", "max_gpus": 8 * (gpus // 24)}, {"user": "a0", "max_jobs": 2}])
    rows = []
    now_s = 0.0
    for _ in range(1500):
        now_s += rng.expovariate(0.7 * gpus / (3.2 * 7200))
        team = rng.choice("abcd")
        run_s = math.ceil(rng.expovariate(1 / 7200))
        rows.append((team, f"{team}{rng.randrange(2)}", rng.choice([1, 1, 2, 4, 8]), round(now_s), run_s, 2 * run_s))
    jobs = pd.DataFrame(rows, columns=["account", "user", "gpus", "submit_s", "duration_s", "time_limit_s"])
    jobs.to_csv(path, index=False)
    scenario = under_policy(
        log_scenario(read_job_log(path), gpus, {"site.limits": [limit] if limit else []})[0], policy
    )
    jobs.assign(wait_s=job_rows(replay(scenario, plans_of(scenario, 0), 1.0)).wait_s).to_csv(path, index=False)
    return policy, gpus, [limit] if limit else []


def hidden(folder):
    recovered = 0
    for seed in range(HIDDEN_LOGS):
        truth = made_log(seed, folder / "made.csv")
        found = agents.fit(folder / "made.csv", track=untracked).summary()
        fitted = found["fitted"]["policy"], found["gpus"], found["fitted"]["limits"]
        recovered += fitted == truth
        if fitted != truth:
            print(f"Log {seed} had {truth}, and fit found {fitted}.")
    print(f"Policy, size and limits are all recovered in {recovered} of {HIDDEN_LOGS}.")


def month(folder):
    """The twin's recorded waits are taken out, so that the whole comparison runs whether it fits or not."""
    header, *lines = gzip.decompress((DATA / "jobs/aaicwl-2017Q4.csv.gz").read_bytes()).decode().splitlines()
    at = [name.strip() for name in header.split(",")].index("time_submit")
    first_s = min(int(line.split(",")[at]) for line in lines)
    lines = [line for line in lines if int(line.split(",")[at]) < first_s + MONTH_S]
    (folder / "month.csv").write_text("\n".join([header, *lines]))
    _, fit_s = timed("fit", folder / "month.csv", "--out", folder / "twin")
    jobs = folder / "twin/scenario.jobs.csv"
    pd.read_csv(jobs).drop(columns="recorded_wait_s").to_csv(jobs, index=False)
    found, compare_s = timed("compare", folder / "twin/scenario.yaml", "--out", folder / "comparison")
    print(f"{len(lines):,} jobs: fit in {fit_s:.0f} s, and compare in {compare_s:.0f} s. {found['verdict']}")


def timed(*arguments):
    start_s = time.monotonic()
    printed = subprocess.run([COMMAND, *map(str, arguments), "--json"], stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed), time.monotonic() - start_s


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (real, hidden, month):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part(Path(scratch))
