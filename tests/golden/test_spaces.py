"""What each version of each set of spaces makes of some stored views. Stored policies depend on every number.

A stored entry never changes. For new spaces or a new version, run this file as a script, which adds what is missing.
"""

import gzip
import json
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
import pytest

from market_env import from_json
from market_env.spaces.draft import Draft
from market_env.spaces.gym import as_array, orders_of
from market_env.spaces.roles import SPACES

HERE = Path(__file__).parent
CASES = [f"{name} {version}" for name, spaces in SPACES.items() for version in range(1, spaces.version + 1)]


@cache
def stored(name):
    return json.loads(gzip.decompress((HERE / f"{name}.json.gz").read_bytes()))


def observed_and_ordered(case):
    name, version = case.split()
    spaces = SPACES[name].at_version(int(version))
    found = []
    for position, view in enumerate(from_json(stored("views"))):
        if view.role not in spaces.by_role:
            continue
        role_spaces = spaces.of(view.role)
        rng = Random(position)
        action = [int(size * rng.random()) for size in role_spaces.sizes]
        if role_spaces.continuous:
            action = [2 * rng.random() - 1 for _ in action]
        orders = [order.to_json() for order in orders_of(role_spaces, Draft(view), np.array(action))]
        found.append({"observation": as_array(role_spaces.encode(view)).tolist(), "orders": orders})
    return found


def nearly(value):
    return pytest.approx(value, rel=1e-9) if isinstance(value, float) else value


@pytest.mark.parametrize("case", CASES)
def test_golden_observations_and_orders(case):
    for found, wanted in zip(observed_and_ordered(case), stored("spaces")[case], strict=True):
        np.testing.assert_allclose(found["observation"], wanted["observation"], rtol=1e-6, atol=1e-7)
        assert found["orders"] == [{name: nearly(value) for name, value in order.items()} for order in wanted["orders"]]


if __name__ == "__main__":
    golden = stored("spaces") | {case: observed_and_ordered(case) for case in CASES if case not in stored("spaces")}
    (HERE / "spaces.json.gz").write_bytes(gzip.compress(json.dumps(golden).encode(), mtime=0))
