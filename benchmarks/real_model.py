"""With a real llama.cpp server on loopback: a task, a sweep, its calibration and a live run. Use `make real-model`."""

import io
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
from common import COMMAND

from agents import Match
from agents.llm import text_view

FOLDER = Path(sys.argv[1]).resolve()
CPU = "{name: OneCore, memory_gib: 8, bandwidth_gb_s: 15, fp16_tflop_s: 0.05, narrowest_bits: 16}"


@contextmanager
def served():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --offline --no-ui -t 1 -c 16384 -np 4".split()
    command = [FOLDER / "bin/llama-server", "-m", FOLDER / "model.gguf", *options]
    with (FOLDER / "server.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def run(*words):
    return subprocess.run([COMMAND, *map(str, words)], stdout=subprocess.PIPE, text=True, check=True).stdout


def longest_view(url):
    match, most = Match("open_market"), 0
    for tick in range(0, 96, 8):
        for seat in match.run(tick).scenario.seats:
            with urlopen(f"{url}/tokenize", json.dumps({"content": text_view(match.view(seat))}).encode()) as reply:
                most = max(most, len(json.load(reply)["tokens"]))
    return most


def calibration(url):
    Path("cpu.yaml").write_text(CPU)
    about = "--model", FOLDER / "config.json", "--gpu", "cpu.yaml", "--engine", "llamacpp", "--weight-dtype", "int8"
    sweep = (
        *(f"--concurrency={own}" for own in (1, 2, 3, 4)),
        "--rounds",
        2,
        "--prompt-tokens",
        48,
        "--output-tokens",
        24,
    )
    run("serving", "measure", "--url", f"{url}/v1", *about, *sweep)
    pd.read_csv("measured.csv").query("concurrency != 3").to_csv("fitted.csv", index=False)
    run("serving", "calibrate", "fitted.csv")
    rows = pd.read_csv(io.StringIO(run("serving", "predict", "measured.csv", "--profile", "profile.json")))
    row = rows.query("concurrency == 3").iloc[0]
    return ", ".join(
        f"{own} {row['pred_' + own] / row[own] - 1:+.0%}" for own in ("ttft_ms", "tpot_ms", "output_tok_s")
    )


if __name__ == "__main__":
    with served() as address, tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(OPENAI_BASE_URL=f"{address}/v1", OPENAI_API_KEY="none", GPU_MARKET_LLM_MODEL="SmolLM2-135M")
        print(f"The longest view has {longest_view(address)} of this model's tokens.", flush=True)
        print(run("task", "budget_easy", "llm:max_tokens=96"), flush=True)
        print(f"Error at a concurrency of 3, fitted to 1, 2 and 4: {calibration(address)}", flush=True)
        few = "--set", "ticks=3", "--set", "seats.tenant_0.service.requests_per_s=1"
        print(run("run", "static_workload", *few, "--live", f"{address}/v1", "any", "--live-scale", 0.05))
