"""Kills each long command at twenty random moments, runs it again, and compares with an unbroken run."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from random import Random

from common import COMMAND, show

from agents.policies.policy import Policy
from market_env import Result

KILLS = 20
# The command, a file that shows that it has begun to write, and what must be the same afterwards.
COMMANDS = {
    "run --seed 1": (".staging", lambda out: (Result.load(out).summary, Result.load(out / "replaced-1").summary)),
    "tournament pacing urgent --seeds 6 --set ticks=24": (".lock", lambda out: (out / "blocks.jsonl").read_text()),
    "train tiny --minutes 0.03 --workers 1 --resume": (
        ".lock",
        lambda out: Policy.load(out / "policy.safetensors").roles,
    ),
}


def start(command, out, sign):
    process = subprocess.Popen(
        [COMMAND, *command.split(), "--out", out], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None and not (out / sign).exists():
        time.sleep(0.001)
    return process


def trial(command, sign, outcome, folder):
    first, rng, same = folder / "first", Random(0), 0
    first.mkdir()
    if command.startswith("run"):  # it has an earlier episode to replace
        start("run", first, sign).wait()
    process, began = start(command, shutil.copytree(first, folder / "whole"), sign), time.monotonic()
    while process.poll() is None and (folder / "whole" / sign).exists():
        time.sleep(0.001)
    writing_s = time.monotonic() - began
    process.wait()
    for kill in range(KILLS):
        out = shutil.copytree(first, folder / str(kill))
        process = start(command, out, sign)
        time.sleep(rng.uniform(0, writing_s))
        process.kill()
        process.wait()
        same += start(command, out, sign).wait() == 0 and outcome(out) == outcome(folder / "whole")
    return same


def rows():
    for command, (sign, outcome) in COMMANDS.items():
        with tempfile.TemporaryDirectory() as folder:
            yield f"`{command}`", f"{trial(command, sign, outcome, Path(folder))} of {KILLS}"


if __name__ == "__main__":
    show("Killed while writing, and run again", ("command", "ends as an unbroken run"), rows())
