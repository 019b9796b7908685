"""The tests in this folder take docs/rules.md a sentence at a time, with values worked by hand on ticks of an hour."""

import pytest

from agents import Match
from scenarios import load


@pytest.fixture
def match():
    """Eight GPUs, a spot reserve of $1 and a term reserve of $2. Nobody acts unless told to."""

    def match(seed=0, **changes):
        seats = {"tenant_0": {"budget": 150}, "broker_0": {"budget": 100, "swap_floor": 4}, "tenant_1": {"budget": 150}}
        base = {"seats": seats, "jobs": [], "market.term_reserve": 2, "market.term_share": 0.5}
        return Match(load(load("tiny", base), changes), seed)

    return match


@pytest.fixture
def job():
    def job(name, gpus=1, hours=1, **fields):
        return {"name": name, "gpus": gpus, "duration_s": 3600 * hours, "deadline_s": 43200, "value": 10} | fields

    return job
