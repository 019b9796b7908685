"""How much CPU time and memory it takes to refuse input past each limit of docs/scenarios.md."""

import gzip
import io
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd

CLI = str(Path(sys.executable).with_name("gpu-market"))
JOBS = 1_000_100


def text(name, opening, row, count, closing=""):
    with gzip.open(name, "wt", 1) if name.endswith(".gz") else open(name, "w") as file:
        file.write(opening)
        for _ in range(count // 100):
            file.write(row * 100)
        file.write(closing)
    return name


def workbook():
    small = io.BytesIO()
    openpyxl.Workbook().save(small)
    row = "<row><c><v>1</v></c><c><v>60</v></c></row>"
    with zipfile.ZipFile(small) as source, zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            is_sheet = name.endswith("sheet1.xml")
            target.writestr(name, f"<worksheet><sheetData>{row * JOBS}" if is_sheet else source.read(name))
    return "a.xlsx"


def parquet(rows):
    pd.DataFrame({"gpus": 1, "duration_s": range(rows)}).to_parquet("a.parquet")
    return "a.parquet"


def with_companions():
    Path("ada").mkdir()
    for number in range(1001):
        Path("ada", str(number)).touch()
    return text("ada.py", "class Entry: act = print", "", 0)


def setting(change):
    return lambda: ["run", "baseline", "--set", change]


WIDE = "1,60," + "x" * 90 + "\n"
SACCT = "7|a|u|COMPLETED|2025-01-01T00:00:00|2025-01-01T00:00:00|2025-01-01T01:00:00|01:00:00|gres/gpu=1\n"
ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 30))
SEATS = "".join(f"  tenant_{number}: {{}}\n" for number in range(1025))
CASES = {
    "tick length": setting("tick_s=1"),
    "ticks": setting("ticks=500001"),
    "seats": lambda: ["run", text("a.yaml", f"seats:\n{SEATS}", "", 0)],
    "GPUs": setting("nodes.0.count=20000"),
    "jobs, drawn": setting("load=100000"),
    "jobs, CSV of 470 MB": lambda: ["import", text("a.csv", "gpus,duration_s,note\n", WIDE, 4_900_000)],
    "jobs, gzip": lambda: ["import", text("a.csv.gz", "gpus,duration_s,note\n", WIDE, JOBS)],
    "jobs, a scenario's": lambda: ["run", "--set", "jobs=" + text("a.csv", "gpus,duration_s\n", "1,60\n", JOBS)],
    "jobs, JSON Lines": lambda: ["import", text("a.jsonl", "", '{"gpus": 1, "duration": 6}\n', 4_900_000)],
    "jobs, JSON": lambda: ["import", text("a.json", "[", '{"gpus": 1, "duration": 6},', JOBS, "{}]")],
    "jobs, sacct": lambda: ["import", text("a.txt", "", SACCT, 4_900_000)],
    "jobs, SWF": lambda: ["import", text("a.swf", "", "1 " * 18 + "\n", JOBS), "--column", "gpus=5"],
    "jobs, GraphML": lambda: ["import", text("a.graphml", "<graphml>", '<node id="a"/>', JOBS)],
    "jobs, node-link": lambda: ["import", text("a.json", '{"nodes": [', '{"id": 1, "weight": 6},', JOBS, "{}]}")],
    "jobs, Parquet": lambda: ["import", parquet(4_900_000)],
    "jobs, Excel": lambda: ["import", workbook()],
    "requests": lambda: ["run", "--requests", text("a.csv", "time,input_length,output_length\n", "1,2,3\n", 5_000_100)],
    "requests, JSON": lambda: ["import", text("a.json", "[", '{"input_length": 1},', 5_000_100, "{}]")],
    "request_level": lambda: [
        *("run", "static_workload", "--set", "seats.tenant_0.service.backend=request_level"),
        *("--set", "seats.tenant_0.service.requests_per_s=1e6"),
    ],
    "YAML, size": lambda: ["run", text("a.yaml", "", "# comment\n", 300_000)],
    "YAML, depth": lambda: ["run", text("a.yaml", "", "[", 100)],
    "YAML, values": lambda: ["run", text("a.yaml", ALIASES, "", 0)],
    "data, size": lambda: ["import", text("a.csv", "", "x" * 999 + "\n", 500_100)],
    "data, unpacked": lambda: ["import", text("a.csv.gz", "", "x" * 999 + "\n", 200_100)],
    "data, Parquet rows": lambda: ["import", parquet(5_000_100)],
    "DOT": lambda: ["import", text("a.dot", "digraph {", "a -> b;" * 60, 1_000_000, "}")],
    "strategy file": lambda: ["evaluate", text("a.py", "", "# comment\n", 600_000)],
    "what comes with it": lambda: ["check", with_companions()],
    "episodes": lambda: ["tournament", "--seeds", "5000000", "--out", "results"],
}

if __name__ == "__main__":
    for name, arguments in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            process = subprocess.Popen([CLI, *arguments()], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
            said = process.stdout.readline().strip()
            usage = os.wait4(process.pid, 0)[2]
        print(f"{name:22}{usage.ru_utime + usage.ru_stime:5.1f} CPU s{usage.ru_maxrss / 1e3:6.0f} MB  {said[-90:]}")
