import pytest

from agents import Match, play
from market_env import Result
from scenarios import InputError

ENTRY = """from market_env.orders import bid_for_capacity
{before}
class Entry:
    {within}
    def act(self, view{default}):
        {remember}
        return [bid_for_capacity(j.gpus, 1.5 + count % 3, job=j.name) for j in view.jobs if j.ready]
"""
WAYS = {
    "list": {"before": "SEEN = []", "remember": "SEEN.append(0); count = len(SEEN)"},
    "global": {"before": "count = 0", "remember": "global count; count += 1"},
    "class": {"within": "n = 0", "remember": "Entry.n += 1; count = self.n"},
    "new attribute": {"remember": "Entry.n = count = getattr(Entry, 'n', 0) + (view.tick > 10)"},
    "default": {"default": ", seen=[]", "remember": "seen.append(0); count = len(seen)"},
    "helper": {"before": "import _memory", "remember": "_memory.SEEN.append(0); count = len(_memory.SEEN)"},
    "bound method": {"before": "SEEN = []; add = SEEN.append", "remember": "add(0); count = len(SEEN)"},
    "closure": {
        "before": "def make():\n    n = 0\n    def up():\n        nonlocal n\n"
        "        n += 1\n        return n\n    return up\nup = make()",
        "remember": "count = up()",
    },
    "lambda on self": {
        "within": "def __init__(self): self.seen = []; self.size = lambda: len(self.seen)",
        "remember": "self.seen.append(0); count = self.size()",
    },
    "generator of random": {"before": "from random import randrange", "remember": "count = randrange(9)"},
    "libraries": {
        "before": "import enum, functools, logging\nfrom sys import stderr\nlog = logging.getLogger()\n"
        "class Mood(enum.Enum):\n    CALM = 1\n@functools.cache\ndef twice(n): return 2 * n",
        "remember": "count = twice(view.tick) + Mood.CALM.value",
    },
}  # fmt: skip
SHORT = {"ticks": 24}


def entry(write, **parts):
    write("_memory.py", "SEEN = []")
    return str(write("mine.py", ENTRY.format(**{"before": "", "within": "", "default": ""} | parts)))


@pytest.mark.parametrize("way", WAYS)
def test_forks_of_a_file_are_independent_wherever_it_keeps_its_state(write, way):
    seats = {"tenant_0": entry(write, **WAYS[way])}
    whole = Match("baseline", 1, seats, overrides=SHORT, record=False).run().scores()
    match = Match("baseline", 1, seats, overrides=SHORT, record=False).run(10)
    forks = [match.fork(), match, match.fork().run(11).fork()]
    for tick in (12, 17, 24):
        for fork in forks:
            fork.run(tick)
    assert [fork.scores() for fork in forks] == [whole] * 3


@pytest.mark.parametrize(
    ("before", "remember", "named"),
    [
        ("STEPS = (n for n in range(999))", "count = next(STEPS)", "STEPS"),
        ("import functools\n@functools.cache\ndef seen(): return []", "seen().append(0); count = 1", "cache of seen"),
        ("import functools\n@functools.lru_cache\ndef seen(): return {}", "seen()[0] = count = 1", "cache of seen"),
    ],
)
def test_a_file_whose_state_cannot_be_copied_is_not_forked(write, before, remember, named):
    match = Match("tiny", 0, {"tenant_0": entry(write, before=before, remember=remember)}).run(2)
    with pytest.raises(InputError, match=f"cannot be forked.*{named}"):
        match.fork()


def test_a_change_that_changes_nothing_gains_nothing(write):
    mine = entry(write, **WAYS["list"])
    result = play("baseline", 1, {"tenant_0": mine, "tenant_1": "pacing"}, overrides=SHORT)
    same_orders = {"tenant_1": result.at(10).orders("tenant_1")}
    for change in ({"orders": same_orders}, {"seats": {"tenant_0": mine, "tenant_1": "pacing"}}):
        assert not result.what_if(10, futures=2, **change).gains.to_numpy().any()
    match = result.at(10)
    entry(write, remember="return []")
    assert match.fork({"tenant_0": mine}).run().scores() != match.fork().run().scores()


def test_what_if_refuses_a_match_that_does_not_repeat():
    class Forgetful:
        calls = 0

        def act(self, view):
            from market_env.orders import bid_for_capacity

            Forgetful.calls += 1
            return [bid_for_capacity(1, 9.0)] * (Forgetful.calls % 5)

    with pytest.raises(InputError, match="two unchanged forks"):
        play("baseline", 1, {"tenant_0": Forgetful}, overrides=SHORT).what_if(11, seats={"tenant_1": "noop"}, futures=2)


@pytest.mark.parametrize("strategy", ["urgent", "pacing:gain=0.123456789"])
def test_a_stored_record_goes_on_with_what_played_it(tmp_path, strategy):
    match = Match("baseline", 1, {"tenant_1": strategy}, overrides=SHORT).run(12).fork({"tenant_0": "truthful"}).run()
    match.result().save(tmp_path)
    for result in (match.result(), Result.load(tmp_path)):
        assert result.at(5).run().result().summary == match.result().summary


@pytest.mark.parametrize("seats", [{}, {"tenant_1": "urgent"}])
def test_so_does_one_from_before_parameters_were_stored(tmp_path, seats):
    match = Match("baseline", 1, seats).run()
    match.result().save(tmp_path)
    older = Result.load(tmp_path)
    older.seatings = []
    assert older.at(0).run().scores() == match.scores()
