"""A user's mechanism: how it is found in a file, what is learned by probing it, and what it may be given."""

from typing import ClassVar

import pytest

from agents import Match
from market_env import Award
from market_env.clearing.probing import bundled_twin, pays_its_bid
from market_env.clearing.registry import BUNDLED
from market_env.clearing.resolving import resolve
from market_env.market.auction import Step, Supply
from market_env.orders import bid_for_capacity
from scenarios import InputError

AUCTIONS = [name for name, kind in BUNDLED.items() if not kind.queues]
CHARGES = "lambda *given: [Award(0, 1000, {})]"


class ShareOfBid:
    """The most expensive step gets one GPU, at a share of its bid."""

    parameters: ClassVar = {"share": (0.25, 0.75)}

    def __init__(self, share=0.5):
        self.share = share

    def clear(self, steps, supply):
        highest = max(range(len(steps)), key=lambda index: steps[index].price)
        return [Award(highest, 1000, self.share * steps[highest].price)]


def price_under(mechanism, **params):
    (award,) = resolve(mechanism).make(params).clear([Step(0, 1000, 8.0)], Supply(1000))
    return award.price


def saved(folder, *lines):
    path = folder / "mine.py"
    path.write_text("\n".join(["from market_env import Award", *lines]))
    return path


@pytest.mark.parametrize("name", AUCTIONS)
def test_the_probes_tell_each_bundled_auction_from_all_the_others(name):
    assert bundled_twin(BUNDLED[name]().clear) == name


def test_only_a_winner_whose_payment_follows_its_bid_pays_its_bid():
    assert [name for name in ("uniform", "pay_as_bid", "vcg") if pays_its_bid(BUNDLED[name]().clear)] == ["pay_as_bid"]
    assert not pays_its_bid(lambda steps, supply: [])
    unlike_any = resolve(ShareOfBid)
    assert unlike_any.acts_as == "" and unlike_any.traits.bid_sets_payment


def test_a_file_gives_its_class_named_mechanism_then_its_function_then_its_only_class(tmp_path):
    other = f"class Other: clear = {CHARGES.format(3)}"
    function = f"clear = {CHARGES.format(2)}"
    named = f"class Mechanism: clear = {CHARGES.format(1)}"
    unrelated = "class Helper: pass\nfrom collections import Counter"
    assert price_under(saved(tmp_path, other, function, named)) == 1
    assert price_under(saved(tmp_path, other, function)) == 2
    assert price_under(saved(tmp_path, unrelated, other)) == 3
    for lines in ([unrelated], [other, other.replace("Other", "Second")]):
        with pytest.raises(InputError, match="define a class named Mechanism"):
            resolve(saved(tmp_path, *lines))


def test_an_error_in_a_file_names_its_line_and_a_name_is_not_taken_for_a_file(tmp_path):
    with pytest.raises(InputError, match=r"mine\.py.*2.*ZeroDivisionError"):
        resolve(saved(tmp_path, "1 / 0"))
    with pytest.raises(InputError, match=r"mine\.py.*3.*ZeroDivisionError"):
        price_under(saved(tmp_path, "def clear(steps, supply):", "    1 / 0"))
    for name in ("mine.txt", "mine.md"):
        with pytest.raises(InputError, match="unknown mechanism"):
            resolve(name)
    with pytest.raises(InputError, match="has a method clear"):
        price_under(7)


def test_a_parameter_is_taken_up_to_the_ends_of_its_range():
    assert [price_under(ShareOfBid, share=share) for share in (0.25, 0.5, 0.75)] == [2, 4, 6]
    for share in (0.24, 0.76):
        with pytest.raises(InputError, match=r"from 0\.25 to 0\.75"):
            price_under(ShareOfBid, share=share)
    with pytest.raises(InputError, match="unknown parameter"):
        price_under(ShareOfBid, shape=0.5)


def test_a_file_is_probed_with_the_scenarios_parameters(tmp_path):
    path = saved(
        tmp_path,
        "class Mine:",
        "    parameters = {'share': (0, 1)}",
        "    def __init__(self, share=0): self.share = share",
        "    def clear(self, steps, supply): return [Award(0, 1000, 1 + self.share * (steps[0].price - 1))]",
    )
    assert [resolve(path, params).traits.bid_sets_payment for params in (None, {"share": 1})] == [False, True]


def test_the_probes_tell_an_auction_from_one_that_differs_only_when_gpus_are_left_over():
    def costly_when_slack(steps, supply):
        awards = BUNDLED["uniform"]().clear(steps, supply)
        is_slack = sum(step.milli_gpus for step in steps) < supply.milli_gpus
        return [Award(award.step, award.milli_gpus, award.price + is_slack / 100) for award in awards]

    assert bundled_twin(costly_when_slack) == ""


def test_what_is_no_mechanism_or_sells_too_much_is_refused_with_the_reason(match):
    with pytest.raises(InputError, match=r"has a method clear\(steps, supply\), or is such a function; got 7"):
        resolve(7).make({})
    game = Match(match().scenario, mechanism=lambda steps, supply: [Award(0, steps[0].milli_gpus, 1.0)])
    with pytest.raises(InputError, match=r"awarded 8\.5 GPUs of 8$"):
        game.step({"tenant_0": bid_for_capacity(8.5, 2)})


def test_an_error_that_a_files_class_makes_during_a_game_names_its_line(match, tmp_path):
    path = saved(tmp_path, "class Mine:", "    def clear(self, steps, supply): return [1 / (len(steps) - 11)][:0]")
    with pytest.raises(InputError, match="line 3"):
        Match(match().scenario, mechanism=path).step({"tenant_0": [bid_for_capacity(1, 2)] * 11})
