"""How well `fit` predicts, and how long `compare` takes. Name a part to run only that.

real: the held-out days of each public log, beside the forecast that they are like the earlier ones
hidden: logs that our own schedulers made, with a policy, a size and a limit that `fit` is not told
verdicts: logs whose true scheduler has rules that `fit` cannot express, against the study on that scheduler
cuts: how many short cuts of the public logs get a verdict
month: a default `compare` on a month of AAIC
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import tee
from pathlib import Path
from random import Random

import pandas as pd
from common import COMMAND, DATA, show

import agents
from agents.cluster_study.comparison.study import Comparison
from agents.cluster_study.twin.near_misses import lacking, near_twins
from agents.cluster_study.twin.policies import under_policy
from agents.cluster_study.twin.replaying import job_rows, plans_of, replay
from agents.workers import Workers
from scenarios.from_data import log_scenario
from scenarios.progress import untracked
from scenarios.readers.any_file import read_job_log

LOGS = {
    "AAIC 2017Q4": "aaicwl-2017Q4.csv.gz",
    "AAIC 2018Q4": "aaicwl-2018Q4.csv.gz",
    "ThetaGPU": "thetagpu_2023_jan_apr.csv",
}
SUBMIT_COLUMNS = ("time_submit", "submit")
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


def site_log(seed, path):
    """A log, and the scenario that made it. Its site has classes of service and limits that `fit` knows nothing of."""
    rng = Random(f"site/{seed}")
    gpus = 8 * rng.randint(6, 16)
    load = rng.choice([0.55, 0.7, 0.8, 0.9, 0.97])
    rows = []
    now_s = 0.0
    while len(rows) < 900:
        team = rng.choice("aabbcde")
        burst, gang = rng.choice([1, 1, 1, 2, 10]), rng.choice([1, 1, 2, 4, 8])
        now_s += rng.expovariate(load * gpus / (3 * 3.2 * 6 * 3600))
        user, qos = f"{team}{rng.randrange(3)}", rng.choice(["normal", "normal", "long", "rush"])
        for _ in range(burst):
            run_s = math.ceil(rng.expovariate(1 / (6 * 3600)))
            rows.append((team, user, qos, gang, round(now_s), run_s, run_s * rng.choice([1, 2, 4])))
    jobs = pd.DataFrame(rows, columns=["account", "user", "qos", "gpus", "submit_s", "duration_s", "time_limit_s"])
    jobs.to_csv(path, index=False)
    site = {
        "qos": {
            "normal": {"priority": 1, "max_user_gpus": 8 * rng.randint(2, 6)},
            "long": {"max_gpus": gpus // rng.choice([2, 3])},
            "rush": {"priority": rng.choice([2, 10]), "max_user_jobs": rng.choice([4, 20])},
        },
        "size_weight": rng.choice([0, 20_000]),
        "age_weight": rng.choice([1000, 30_000]),
        "reservations": rng.choice([3, 20]),
        "reserves_whole_nodes": True,
    }
    scenario = log_scenario(read_job_log(path), gpus, {"site": site, "market.mechanism": "multifactor"})[0]
    waits_s = job_rows(replay(scenario, plans_of(scenario, 0), 1.0)).wait_s
    jobs.assign(wait_s=waits_s).drop(columns="qos").to_csv(path, index=False)
    return scenario


def studied(scenario):
    """As `compare`, without the variations, which change no verdict."""
    study = Comparison(scenario, ["backfill", "multifactor", "fifo", "fair_share", "quota_borrow", "uniform"])
    study.variants = {}
    return study.run(Workers(1))


def verdict_row(folder, seed):
    path = folder / f"site_{seed}.csv"
    truth = studied(site_log(seed, path))
    found = studied(agents.fit(path, workers=1, track=untracked).scenario).summary()
    return (
        seed,
        truth.market_wins,
        truth.market_lead().mean(),
        found["fits"],
        found["market_wins"],
        found["market_lead_range"],
    )


def verdicts(folder):
    first = int(os.environ.get("FIRST_LOG", 100))  # the rules for near misses were worked out on earlier logs
    with Workers() as workers:
        rows = list(workers.map(partial(verdict_row, folder), range(first, first + int(os.environ.get("LOGS", 30)))))
    shown = [(*row[:2], f"{row[2]:+.1f}", *row[3:5], row[5] and "{:+.1f} to {:+.1f}".format(*row[5])) for row in rows]
    show("Verdicts", ("log", "a market truly wins", "true gain (%)", "twin fits", "verdict", "range"), shown)
    given = [row for row in rows if row[4] is not None]
    right, held = sum(row[1] == row[4] for row in given), sum(row[5][0] <= row[2] <= row[5][1] for row in given)
    print(
        f"{len(given)} of {len(rows)} get a verdict. {right} are right, and {held} have the true gain in their range."
    )


def cut(name, first_day, days, path):
    """Write the jobs that were submitted in those days, as the log has them."""
    table = pd.read_csv(DATA / "jobs" / LOGS[name], dtype=str, keep_default_na=False)
    submitted = table[next(column for column in table if column.strip().lower() in SUBMIT_COLUMNS)]
    is_epoch = submitted.iloc[0].strip().isdigit()
    times = pd.to_datetime(submitted.astype(int), unit="s") if is_epoch else pd.to_datetime(submitted)
    day = (times - times.quantile(0.01)).dt.days
    table[(first_day <= day) & (day < first_day + days)].to_csv(path, index=False)
    return path


def cut_row(folder, which):
    path = cut(*which, folder / "{}_{}_{}.csv".format(*which))
    fitted = agents.fit(path, workers=1, track=untracked)
    fits, near = not fitted.twin.reasons, near_twins(fitted.scenario, Workers(1))
    if not fits and lacking(near):  # there can be no verdict, so the replays are saved
        return *which, fits, len(near), None, lacking(near)
    found = studied(fitted.scenario).summary()
    ends = found["market_lead_range"]
    return (
        *which,
        fits,
        len(near),
        found["market_wins"],
        "{:+.1f} to {:+.1f}".format(*ends) if ends else "they disagree",
    )


def cuts(folder):
    spans = [(0, 14), (14, 14), (28, 21), (49, 14), (63, 21), (7, 28), (42, 14)]
    chosen = [(name, *span) for name in LOGS for span in spans][:20]
    with Workers() as workers:
        shown, counted = tee(workers.map(partial(cut_row, folder), chosen))
        show("Cuts", ("log", "from day", "days", "twin fits", "near misses", "a market wins", "range (%)"), shown)
    print(f"{sum(row[5] is not None for row in counted)} of {len(chosen)} get a verdict.")


def month(folder):
    """The twin's recorded waits are taken out, so that the whole comparison runs whether it fits or not."""
    _, fit_s = timed("fit", cut("AAIC 2017Q4", 0, 30, folder / "month.csv"), "--out", folder / "twin")
    jobs = pd.read_csv(folder / "twin/scenario.jobs.csv")
    jobs.drop(columns="recorded_wait_s").to_csv(folder / "twin/scenario.jobs.csv", index=False)
    found, compare_s = timed("compare", folder / "twin/scenario.yaml", "--out", folder / "comparison")
    print(f"{len(jobs):,} jobs: fit in {fit_s:.0f} s, and compare in {compare_s:.0f} s. {found['verdict']}")


def timed(*arguments):
    start_s = time.monotonic()
    printed = subprocess.run([COMMAND, *map(str, arguments), "--json"], stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed), time.monotonic() - start_s


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (real, hidden, verdicts, cuts, month):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part(Path(scratch))
