"""Recorded playthroughs. They catch any change of the rules, and any gap between compiled and interpreted play.

After a deliberate change, run this file as a script, and raise ENV_VERSION if the change has been released.
"""

import hashlib
import json
from pathlib import Path

import pytest

import scenarios
from agents import Match
from market_env import Result
from market_env.clearing.registry import MECHANISMS

GOLDEN = Path(__file__).parent
CASES = {
    **{name: (name, {}) for name in scenarios.names()},
    **{f"baseline {name}": ("baseline", {"mechanism": name}) for name in MECHANISMS if name != "uniform"},
    "baseline random": ("baseline", {"seats": dict.fromkeys(scenarios.load().seats, "random")}),
    "request level": ("bursty_workload", {"overrides": {"seats.tenant_0.service.backend": "request_level"}}),
}


def playthrough(case):
    name, options = CASES[case]
    result = Match(name, 7, **options).run().result()
    postings = [list(row.values())[:5] for row in result.rows("ledger")]
    rewards = {seat: own["reward"] for seat, own in result.summary["seats"].items()}
    return rewards | {"ledger": hashlib.sha256(json.dumps(postings).encode()).hexdigest()[:16]}


@pytest.mark.parametrize("case", CASES)
def test_golden_episode(case):
    assert playthrough(case) == json.loads((GOLDEN / "episodes.json").read_text())[case]


def test_a_stored_record_of_format_1_still_opens_and_replays():
    stored = Result.load(GOLDEN / "record_v1")
    assert stored.jobs.status.tolist() == ["completed"] * 3
    assert stored.replay()["seats"] == stored.summary["seats"]


if __name__ == "__main__":
    (GOLDEN / "episodes.json").write_text(json.dumps({case: playthrough(case) for case in CASES}, indent=1) + "\n")
