"""Playing a seat by hand, through the messages that its form sends."""

import pytest

from agents import Match, play
from market_env.orders import ORDER_KINDS, bid_for_capacity, set_reserve


def press(widget, button="step", rows=None, form=None):
    message = {"button": button, "rows": widget.turn["rows"] if rows is None else rows}
    widget._handle_custom_msg(message | {"form": form or widget.turn["form"]}, [])


def edited(widget, **typed):
    """The form, with this typed into the first bid for a job."""
    rows = [dict(row) for row in widget.turn["rows"]]
    row = next(row for row in rows if row["type"] == "bid_for_capacity" and row["job"])
    row |= typed | {"changed": True}
    return rows, row["job"]


def test_it_steps_undoes_and_is_held_against_its_script():
    widget = Match("tiny").take_seat("tenant_0")
    rows, job = edited(widget, price="")
    press(widget, rows=rows)
    assert widget.match.tick == 1 and job not in set(widget.match.result().bids.job)
    widget.undo()
    widget.step()
    widget.finish()
    assert widget.turn["done"] and widget.turn["yours"] == widget.turn["unaided"] == play("tiny").seats.reward[0]


@pytest.mark.parametrize("seat", ["tenant_0", "broker_0", "finops_0", "operator_0"])
def test_the_form_has_every_order_of_the_script_and_gives_just_those(seat):
    match = Match("open_market", 2).run(32)
    widget = match.take_seat(seat)
    shown = [row["type"] for row in widget.turn["rows"] if row.get("price", 0) is not None]
    assert shown == [ORDER_KINDS[type(order)] for order in match.orders(seat)]
    assert len(widget.turn["controls"]) >= 5
    press(widget)
    match.step()
    assert widget.match.result().orders.equals(match.result().orders)
    assert widget.turn["spent"] + widget.turn["left"] <= widget.turn["budget"] + 1e-6


@pytest.mark.parametrize(
    ("typed", "reason"), [("abc", "must be a number, got 'abc'"), ("-1", "from 0 to"), ("0.5", "below the reserve")]
)
def test_a_bad_bid_is_named_before_the_tick_is_spent(typed, reason):
    widget = Match("open_market", 1).run(8).take_seat("tenant_0")
    rows, job = edited(widget, price=typed, pool="H100")
    press(widget, rows=rows)
    assert widget.match.tick == 8 and job in widget.problem["text"] and reason in widget.problem["text"]


def test_any_pool_takes_one_that_the_bid_can_win():
    widget = Match("open_market", 1).run(8).take_seat("tenant_0")
    fast, slow = widget.match.view("tenant_0").pools
    pools = []
    for price in (slow.price, 2 * fast.price):
        rows, job = edited(widget, price=str(price), pool="any")
        press(widget, rows=rows)
        bids = widget.match.result().bids
        pools += list(bids.pool[(bids.tick == 8) & (bids.job == job)])
        widget.undo()
    assert pools == [slow.name, fast.name]


def test_a_second_press_of_one_form_is_ignored_and_python_gives_orders_too():
    widget = Match("reserve_price").take_seat("house_0")
    form = widget.turn["form"]
    for _ in range(2):
        press(widget, rows=[{"type": "set_reserve", "price": "$0.30", "changed": True}], form=form)
    assert widget.match.tick == 1 and widget.match.view("house_0").pool().reserve == 0.3
    widget.step([set_reserve(0.7), bid_for_capacity(1, 1)])
    assert widget.match.view("house_0").pool().reserve == 0.7
