"""A job's story, notes, and going back into an episode."""

import numpy as np
import pytest

from agents import Match, explain, play, what_if
from market_env import Result
from market_env.orders import bid_for_capacity, delay_job
from market_env.plots.numbers import money
from scenarios import load
from scenarios.errors import InputError
from scenarios.loading import build

HOUR_S = 3600


def job(name, seat="tenant_0", **fields):
    return {
        "name": name,
        "seat": seat,
        "gpus": 8,
        "duration_s": HOUR_S,
        "deadline_s": 2 * HOUR_S,
        "value": 100,
    } | fields


def played(orders_by_tick, jobs, budget=1000, **more):
    seats = {"tenant_0": {"budget": budget, "strategy": "noop"}, "tenant_1": {"budget": 1000, "strategy": "noop"}}
    scenario = {"ticks": 3, "tick_s": HOUR_S, "nodes": [{"gpu": "H100", "count": 1}], "seats": seats, "jobs": jobs}
    match = Match(build(scenario | more, "test"))
    for orders in orders_by_tick:
        match.step(orders)
    return match.run().result()


def bid(price, name="mine"):
    return bid_for_capacity(8, price, job=name)


RIVAL = job("rival", "tenant_1", duration_s=2 * HOUR_S)


@pytest.mark.parametrize(
    ("mine", "options", "cause", "words"),
    [
        ([], {}, "not_bid_for", "In ticks 0 to 1 it was not bid for."),
        ([delay_job("mine")], {}, "held_back", "held back"),
        ([bid(3)], {}, "outbid", "It bid $3.00 a GPU-hour for H100, and $5.01 would have won."),
        ([bid(3)], {"budget": 30}, "could_not_afford", "could not have paid"),
        ([bid(9)], {"budget": 30}, "over_budget", "lack of budget"),
        ([bid(0.5)], {"market": {"reserve": 1}}, "below_reserve", "at up to $0.50"),
        ([bid_for_capacity(4, 9, job="mine")], {}, "refused", "for its gang of 8"),
    ],
)
def test_each_cause_is_told(mine, options, cause, words):
    result = played([{"tenant_0": mine, "tenant_1": bid(5, "rival")}] * 2, [job("mine"), RIVAL], **options)
    story = result.why("mine")
    assert story.cause == cause and words in str(story) and "missed by at least 60 min" in str(story)
    assert result.why("tenant_0").dollars == {cause: pytest.approx(130)}


def test_a_preempted_job_says_what_it_lost_and_its_child_is_blamed_on_that():
    long = {"duration_s": 1.5 * HOUR_S, "deadline_s": 3 * HOUR_S}
    jobs = [job("mine", **long), job("child", depends_on=["mine"], deadline_s=3 * HOUR_S), RIVAL]
    orders = [{"tenant_0": bid(3)}, {"tenant_0": bid(3), "tenant_1": bid(5, "rival")}]
    result = played(orders, jobs, job_rules={"checkpoint_s": 2400})
    assert "In tick 1 it was preempted, and lost 20 min of work." in result.why("mine").sentences
    assert result.why("child").cause == "outbid" and "it waited for mine" in str(result.why("child"))
    with pytest.raises(InputError, match="mine"):
        result.why("mien")


@pytest.mark.parametrize("scenario", ["baseline", "tight_capacity", "mixed_fleet", "heuristic_fragmentation"])
def test_every_missed_job_has_a_cause_and_a_seats_causes_add_up(scenario):
    result = play(scenario, 3)
    missed = result.jobs.query("status == 'missed' and ended_s >= 0")
    for seat, jobs in missed.groupby("seat"):
        story = result.why(seat)
        assert sum(story.dollars.values()) == pytest.approx(1.3 * jobs.value.sum())
        assert "not_recorded" not in story.dollars


@pytest.mark.parametrize(("scenario", "mechanism"), [("open_market", "uniform"), ("tight_capacity", "pay_as_bid")])
def test_the_bid_that_it_names_wins_that_auction(scenario, mechanism):
    result = Match(scenario, 1, mechanism=mechanism).run(30).result()
    tick = int(result.causes.query("cause == 'outbid'").from_tick.mode()[0])
    outbid = result.causes.query("cause == 'outbid' and from_tick <= @tick < to_tick").merge(result.jobs, on="job")
    match = result.at(tick)
    assert len(outbid) > 1
    for row in outbid[:6].itertuples():
        winning = bid_for_capacity(row.gpus, row.to_win, job=row.job, pool=row.pool)
        raised = [winning if getattr(order, "job", "") == row.job else order for order in match.orders(row.seat)]
        branch = match.fork()
        branch.step({row.seat: raised})
        assert branch.result().bids.query("tick == @tick and job == @row.job").won_gpus.item() == row.gpus


class Diarist:
    def __init__(self):
        self.asked = 0

    def act(self, view):
        return []

    def notes(self, view):
        self.asked += 1
        return {"asked": np.int64(self.asked), "mood": "<b>calm</b>"}


def test_notes_are_recorded_and_stored_and_never_asked_for_otherwise(tmp_path):
    play("tiny", seats={"tenant_0": Diarist}).save(tmp_path)
    notes = Result.load(tmp_path).notes.set_index("name")
    assert list(notes.number["asked"]) == list(range(1, 13)) and set(notes.text["mood"]) == {"<b>calm</b>"}
    diarist = Diarist()
    play("tiny", seats={"tenant_0": lambda: diarist}, record=False)
    assert diarist.asked == 0
    assert Match("open_market").run(2).result().plot("notes").axes[0].get_title(loc="left") == "tenant_0: shadow price"


def test_a_match_at_a_tick_goes_on_as_the_episode_did_even_from_a_stored_record(tmp_path):
    result = play("baseline", 2, {"tenant_0": "random", "tenant_1": "pacing:gain=0.7", "tenant_2": Diarist})
    result.save(tmp_path)
    for record in (result, Result.load(tmp_path)):
        match = record.at(17)
        assert match.tick == 17 and result.agrees_with(
            match.run().result().summary | {"seats": result.summary["seats"]}
        )
    with pytest.raises(InputError, match="no tick 999"):
        result.at(999)


@pytest.mark.parametrize(
    ("scenario", "mechanism"), [("thin_market", None), ("baseline", "quota"), ("finops_hard", None)]
)
def test_a_fork_with_a_seed_keeps_the_past_and_changes_the_future(scenario, mechanism, tmp_path):
    match = Match(load(scenario, {"ticks": 30}), 1, mechanism=mechanism).run(9)
    forks = [match.fork(seed=seed) for seed in (5, 5, 6)]
    for seat in match.scenario.seats:
        assert forks[0].view(seat) == match.view(seat)
    assert forks[0].scores() == match.scores()
    ends = [each.run().scores()["welfare"] for each in (*forks, match)]
    assert ends[0] == ends[1] and len(set(ends)) == 3
    forks[2].result().save(tmp_path)
    stored = Result.load(tmp_path)
    assert stored.agrees_with(stored.replay()) and stored.at(20).run().scores() == forks[2].scores()


def test_futures_bring_as_much_work_as_episodes_do():
    scenario = load("baseline", {"load.spread": 0, "load.noise": 0})
    match = Match(scenario).run(1)
    forked = [len(match.fork(seed=seed, record=False).game.book.all) for seed in range(60)]
    fresh = [len(Match(scenario, seed, record=False).game.book.all) for seed in range(60)]
    assert np.mean(forked) == pytest.approx(np.mean(fresh), rel=0.08)


def test_what_if_gives_the_difference_and_leaves_the_match_alone():
    match = Match("tiny")
    idle = what_if(match, seats={"tenant_0": "noop"}, futures=3)
    assert (idle.gain, idle.gain_ci95, idle.in_this_future, match.tick) == (-208, [-208, -208], -208, 0)
    result = play(load("baseline", {"ticks": 16}))
    same = result.what_if(5, orders={"tenant_0": result.at(5).orders("tenant_0")}, futures=3)
    assert not same.gains.any().any()
    worse = result.what_if(5, seats={"tenant_0": "noop"}, futures=8)
    assert worse.gain_ci95[1] < 0 and worse.gains.tenant_0.nunique() == 8


def test_what_if_says_which_of_its_orders_are_refused():
    found = what_if(Match("baseline"), orders={"tenant_0": bid_for_capacity(1, 0.01)}, futures=2)
    assert "tenant_0's bid_for_capacity(gpus=1, price=$0.01) is refused: the price is below the reserve" in repr(found)
    assert "$-" not in repr(found) and "mathjax_ignore" in found._repr_html_()


@pytest.mark.parametrize("scenario", ["open_market", "reserve_price"])
def test_every_seats_reward_is_told_in_parts_that_add_up(scenario):
    result = Match(scenario, 2).run(40).result()
    for seat, outcome in result.summary["seats"].items():
        story = result.why(seat)
        assert sum(story.parts.values()) == pytest.approx(outcome["reward"], abs=1e-5)
        assert "mathjax_ignore" in story._repr_html_() and "$-" not in repr(story)
    last = result.holdings.query("tick == 39")
    assert list(last.spent) == list(result.seats.spent) == [seat["spent"] for seat in result.summary["seats"].values()]


def test_an_explanation_shows_a_typical_seed():
    found = explain("pacing", "noop", load("baseline", {"ticks": 8}), seeds=range(3))
    first, second = (result.summary["seats"]["tenant_0"]["reward"] for result in found.episodes())
    assert list(found.table().iloc[-1])[:2] == ["total", money(found.gain, 2)]
    assert first - second == pytest.approx(sorted(found.gains_by_seed.values())[1])
