"""Two games that differ only in what a seat may not know look the same to it, and it gives the same orders in both."""

import pytest

from agents import Match
from market_env.spaces.roles import BUNDLED
from scenarios import load


def everything_shown_and_ordered(match, seats):
    shown = []
    for seat in seats:
        view = match.view(seat)
        covering = [spaces.of(view.role) for spaces in BUNDLED.values() if view.role in spaces.by_role]
        live = match.episode.builder.live_view(match.position(seat), with_announced=True)
        observations = [role_spaces.encode(each) for role_spaces in covering for each in (view, live)]
        shown.append((view, live, [job.position for job in live.jobs], observations, match.orders(seat)))
    return shown


def test_draws_that_are_still_to_come_reach_no_view_observation_or_script():
    scenario = load("open_market", {"ticks": 48})
    first_new_tick = 4
    one = Match(scenario, 3, {"tenant_0": "expert"}, record=False)
    other = Match(scenario, 3, {"tenant_0": "expert"}, record=False, redraws=((first_new_tick, 99),))
    for _ in range(first_new_tick):
        assert everything_shown_and_ordered(one, scenario.seats) == everything_shown_and_ordered(other, scenario.seats)
        one.step()
        other.step()
    assert one.run().scores() != other.run().scores()


@pytest.mark.parametrize("secret", [{"seats.tenant_1.budget": 7}, {"jobs.1.value": 999}, {"jobs.1.deadline_s": 7200}])
def test_an_idle_rivals_money_and_jobs_reach_no_view_observation_or_script(match, job, secret):
    jobs = [job("mine", 2, 3), job("theirs", 2, 3, seat="tenant_1")]
    known = {"jobs": jobs, "seats.tenant_0.strategy": "planner", "seats.tenant_1.strategy": "noop"}
    one, other = match(**known), match(**known | secret)
    assert one.view("tenant_1") != other.view("tenant_1")
    while not one.done:
        others = ["tenant_0", "broker_0"]
        assert everything_shown_and_ordered(one, others) == everything_shown_and_ordered(other, others)
        one.step()
        other.step()
