"""`fit` on each AAIC quarter, and the time of one replay under backfill. Given `compare`, that on a month instead."""

import gzip
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import COMMAND, DATA, show

from agents.twin.fitting import checked
from scenarios import load

QUARTERS = [name for name in ("2017Q4", "2018Q4") if name in sys.argv or len(sys.argv) == 1]
MONTH_S = 30 * 86400


def timed(*arguments):
    start_s = time.monotonic()
    printed = subprocess.run([COMMAND, *map(str, arguments), "--json"], stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed), time.monotonic() - start_s


def row(quarter, folder):
    found, _ = timed("fit", DATA / f"jobs/aaicwl-{quarter}.csv.gz", "--out", folder / quarter)
    scenario = load(folder / quarter / "scenario.yaml", {"site.reserves": True, "market.mechanism": "backfill"})
    start_s = time.process_time()
    checked(scenario)
    pair = found["simulated"], found["recorded"]
    return (
        quarter,
        f"{found['fitted']['policy']}, {found['gpus']} GPUs",
        "{:.2f} ({:.2f})".format(*(own["mean_wait_s"] / 3600 for own in pair)),
        "{:.1%} ({:.1%})".format(*(own["share_over_1h"] for own in pair)),
        f"{found['weekly_correlation']:.3f}",
        f"{time.process_time() - start_s:.0f}",
    )


def month(folder):
    header, *lines = gzip.decompress((DATA / "jobs/aaicwl-2017Q4.csv.gz").read_bytes()).decode().splitlines()
    at = [name.strip() for name in header.split(",")].index("time_submit")
    first_s = min(int(line.split(",")[at]) for line in lines)
    lines = [line for line in lines if int(line.split(",")[at]) < first_s + MONTH_S]
    (folder / "month.csv").write_text("\n".join([header, *lines]))
    found, seconds = timed("compare", "--jobs", folder / "month.csv", "--out", folder / "comparison")
    print(f"{len(lines):,} jobs in {seconds:.0f} s: {found['verdict']}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        header = "quarter", "fitted", "mean wait, h (recorded)", "over an hour", "weekly correlation", "one replay (s)"
        show("AAIC", header, (row(quarter, Path(scratch)) for quarter in QUARTERS))
        if "compare" in sys.argv:
            month(Path(scratch))
