"""A seat's orders, their outcomes and its ledger, against the other tables."""

import base64
import gzip
import json

import pandas as pd
import pytest

from agents import Match, play
from market_env.orders import bid_for_capacity, buy_block, buy_forward, return_to_spot, sell_forward
from market_env.records.differences import parting, side_names
from market_env.viewer.data import packed
from scenarios import load
from scenarios.errors import InputError


@pytest.fixture(scope="module")
def day():
    return play(load("open_market", {"seats.house_0": {"strategy": "fixed_reserve", "params": {"price": 1.1}}}), 0)


def fills(day, *kinds):
    orders = day.orders[[json.loads(text)["type"] in kinds for text in day.orders.order]]
    return orders.assign(dollars=orders.filled_gpus * orders.filled_price.fillna(0) * day.scenario.tick_s / 3600)


def test_what_a_broker_is_said_to_have_sold_is_what_the_ledger_paid_it(day):
    paid = day.ledger.query("payer == 'house_0' and payee == 'broker_0' and kind == 'resale'").micro_dollars.sum() / 1e6
    assert fills(day, "return_to_spot").query("seat == 'broker_0'").dollars.sum() == pytest.approx(paid) and paid > 100
    blocks = fills(day, "buy_block").query("seat == 'broker_0' and refusal == ''")
    assert set(blocks.filled_gpus % 8) == {0} and blocks.filled_gpus.min() > 0


def test_forwards_that_cross_are_filled_at_one_price():
    match = Match("open_market", 0, {"broker_0": "noop", "broker_1": "noop"})
    match.step({"broker_0": [buy_block(1), sell_forward(1, 4, 0.01)], "broker_1": [buy_forward(1, 6, 9)]})
    outcomes = [list(match.result().why(seat, 0).orders.outcome)[-1] for seat in ("broker_0", "broker_1")]
    assert outcomes[0].startswith("sold 4 at $") and outcomes[1] == outcomes[0].replace("sold", "bought")


@pytest.mark.parametrize("seat", ["tenant_0", "broker_0", "finops_0", "operator_0", "house_0"])
def test_each_ticks_ledger_adds_up_to_its_reward_and_each_role_has_a_picture(day, seat):
    for tick in (0, 31, 95):
        story = day.why(seat, tick)
        assert story.ledger.dollars.sum() == pytest.approx(story.reward, abs=1e-5)
        assert len(story.orders) == len(day.orders.query("seat == @seat and tick == @tick"))
        assert all(story.orders.outcome) and f"In tick {tick}, {seat}'s reward" in story._repr_html_().replace(
            "&#39;", "'"
        )
    assert len(day.plot("day", seat=seat).axes) >= 2 - (seat == "tenant_0")
    with pytest.raises(InputError, match="no tick 96"):
        day.why(seat, 96)


def test_an_order_that_is_given_twice_has_two_outcomes():
    match = Match("tiny")
    gpus = match.view("tenant_0").pool().total_gpus
    match.step({"tenant_0": [bid_for_capacity(gpus, 3)] * 2 + [return_to_spot(99)]})
    first, second, third = match.result().why("tenant_0", 0).orders.outcome
    assert first.startswith("won") and third == "refused: you hold 0 GPUs, not 99"
    assert match.result().orders.filled_gpus.sum() == gpus and second != third


def test_a_node_is_down_in_just_the_ticks_in_which_the_auction_lacks_it(day):
    sizes = [group.gpus for group in day.scenario.nodes for _ in range(group.count)]
    down = day.nodes[day.nodes.failed]
    assert list(down.node.map(sizes.__getitem__).groupby(down.tick).sum().reindex(range(96), fill_value=0)) == list(
        day.market.groupby("tick").failed_gpus.sum()
    )
    assert down.absent.any() and not down.absent.all()


def test_the_plot_of_leases_has_the_brokers(day):
    labels = [text.get_text() for text in day.plot("positions").axes[0].get_legend().get_texts()]
    assert any("broker_0" in label for label in labels)


def test_each_figure_in_the_viewers_data_is_the_records(day):
    [episode] = json.loads(gzip.decompress(base64.b64decode(packed(day))))["episodes"]
    tables = {name: pd.DataFrame(columns) for name, columns in episode["tables"].items()}
    for name in (
        "market",
        "bids",
        "forwards",
        "positions",
        "holdings",
        "serving",
        "notes",
        "placements",
        "runs",
        "causes",
    ):
        shared = [column for column in tables[name] if column in getattr(day, name)]
        options = {"check_dtype": False, "atol": 1e-4, "check_exact": False}
        pd.testing.assert_frame_equal(
            tables[name][shared].fillna(float("nan")).infer_objects(), getattr(day, name)[shared], **options
        )
    rewards = day.holdings.set_index(["tick", "seat"]).reward
    in_ledger = tables["entries"].groupby(["tick", "seat"]).dollars.sum().reindex(rewards.index, fill_value=0)
    assert list(in_ledger) == pytest.approx(list(rewards), abs=2e-3)
    assert len(tables["orders"]) == len(day.orders)
    assert tables["orders"].outcome.str.startswith("refused").sum() == (day.messages.kind == "refusal").sum()
    charts = {}
    for seat in episode["seats"]:
        outcome = day.summary["seats"][seat["seat"]]
        last = tables["holdings"].query("seat == @seat['seat']").iloc[-1]
        assert [sum(seat["parts"].values()), last.earned, last.spent] == pytest.approx(
            [outcome["reward"], outcome["reward"], outcome["spent"]], abs=1e-3
        )
        charts |= {(seat["seat"], chart["title"]): pd.DataFrame(chart["lines"]) for chart in seat["charts"]}
    in_auction = charts["broker_0", "GPUs sold"].filter(like="auction").sum(axis=None)
    assert in_auction == pytest.approx(fills(day, "return_to_spot").query("seat == 'broker_0'").filled_gpus.sum())
    assert list(charts["house_0", "Reserve ($ per GPU-hour)"].H100) == pytest.approx(
        list(day.market.query("pool == 'H100'").reserve), abs=1e-4
    )
    assert list(charts["finops_0", "Allowance left ($)"].tenant_1) == pytest.approx(
        list(day.holdings.query("seat == 'tenant_1'").budget_left), abs=1e-4
    )
    assert charts["operator_0", "Nodes at each power cap"].sum(axis=None) == (~day.nodes.failed).sum()


def test_orders_are_compared_by_meaning():
    def played(*orders):
        match = Match("mixed_fleet")
        match.step({"tenant_0": list(orders)})
        return match.run(3).result()

    first_pool = next(iter(load("mixed_fleet").pools))
    one = played(bid_for_capacity(1, 3), bid_for_capacity(2, 4))
    assert parting(one, played(bid_for_capacity(2, 4, pool=first_pool), bid_for_capacity(1, 3 + 1e-9))) is None
    parted = parting(one, played(bid_for_capacity(1, 3)))
    assert (parted.tick, parted.orders) == (
        0,
        [("tenant_0", 0, f"bid_for_capacity(gpus=2, price=$4.00, pool={first_pool})")],
    )
    assert side_names(play("tiny", 1), play("tiny", 2, {"tenant_0": "noop"}))[1] == "B (seed 2, noop as tenant_0)"


def test_only_a_game_as_bundled_has_reference_values():
    assert Match("private_values").result().references["equilibrium"] == pytest.approx(100 / 6)
    assert Match("private_values", overrides={"ticks": 5}).result().references == {}
