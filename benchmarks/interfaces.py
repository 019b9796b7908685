"""CPU seconds of each command that users call, on a small and a large input. It also runs on 0.3.0.

`twin.py month` times `fit` and `compare` on a large log, and `learning.py speed` times training.
"""

import sys
import tempfile
from pathlib import Path

from common import COMMAND, DATA, command_cpu_s, show

WHAT_IF = "import agents; agents.play('{}', 5).what_if(8, seats={{'tenant_0': 'urgent'}}, futures={})"
PLAN = ["serving", "plan", "--model", "Llama-3-8B", "--requests"]
WORKS = {  # a small input, and a large one
    "the start: `--help`; `list`": (["--help"], ["list"]),
    "`run` with its report: `tiny`; `thin_market`": (
        ["run", "tiny", "--out", "tiny"],
        ["run", "thin_market", "--seed", "5", "--out", "thin"],
    ),
    "`evaluate`: 10 seeds of `baseline`; 50 of `open_market`": (
        ["evaluate", "urgent", "--seeds", "0:10"],
        ["evaluate", "urgent", "--scenario", "open_market", "--seeds", "0:50"],
    ),
    "a tournament of three files: `tiny`; `open_market`": (
        ["tournament", "class", "--scenario", "tiny", "--seeds", "0:4", "--out", "small"],
        ["tournament", "class", "--scenario", "open_market", "--seeds", "0:10", "--out", "large"],
    ),
    "`what_if`: 10 futures of `baseline`; 40 of `open_market`": (
        WHAT_IF.format("baseline", 10),
        WHAT_IF.format("open_market", 40),
    ),
    "`serving plan`: Azure's trace; Mooncake's": (
        [*PLAN, DATA / "requests" / "AzureLLMInferenceTrace_conv.csv"],
        [*PLAN, DATA / "requests" / "mooncake_conversation_trace.jsonl"],
    ),
}


def cpu_s(work, folder):
    """Of a command's arguments, or of a line of Python."""
    command = [sys.executable, "-c", work] if isinstance(work, str) else [COMMAND, *work]
    return f"{command_cpu_s(*command, folder=folder):.1f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("ada", "bo", "cy"):
            cpu_s(["new", Path("class", f"{name}.py")], scratch)
        rows = ((name, *(cpu_s(work, scratch) for work in works)) for name, works in WORKS.items())
        show("CPU seconds", ("command", "small", "large"), rows)
