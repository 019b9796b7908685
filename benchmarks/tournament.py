"""Time and peak memory of the default tournament, and of a class of 30 files."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from common import COMMAND, show

from agents.tournament import starter


def measure(*arguments):
    with tempfile.TemporaryDirectory() as out:
        command, start = [COMMAND, "tournament", *map(str, arguments)], time.monotonic()
        run = subprocess.Popen([*command, "--out", out], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, used = os.wait4(run.pid, 0)
    assert status == 0
    return f"{time.monotonic() - start:.0f}", f"{used.ru_utime + used.ru_stime:.0f}", f"{used.ru_maxrss / 1e3:.0f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for number in range(30):
            code = Path(starter.__file__).read_text().replace("0.5", f"{0.2 + number / 40}")
            Path(folder, f"student_{number}.py").write_text(code)
        runs = {
            "default": (),
            "30 files, 50 seeds": (folder, "--seeds", 50),
            "tiny, 1,000 episodes": ("noop", "--scenario", "tiny", "--seeds", 100),
            "tiny, 20,000 episodes": ("noop", "--scenario", "tiny", "--seeds", 2000),
        }
        header = "tournament", "seconds", "CPU seconds", "largest process (MB)"
        show("On all cores", header, ((name, *measure(*arguments)) for name, arguments in runs.items()))
