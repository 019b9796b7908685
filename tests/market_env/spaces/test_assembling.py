from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete

import agents
import market_env
from agents import play
from agents.policies.policy import Policy
from market_env import Head, Part, RoleSpaces, from_parts
from market_env.orders import set_swap_floor
from market_env.spaces.draft import Draft
from market_env.spaces.gym import action_space, as_array, orders_of
from market_env.spaces.parts.clock import Clock
from market_env.spaces.roles import BUNDLED, FLAT, SPACES


def test_the_graph_view_and_the_open_markets_orders_combine():
    fields = {name: market_env.observation_fields("tenant", name) for name in ("open", "graph", "open_graph")}
    assert {name for name, _ in fields["open_graph"]} == {name for name, _ in fields["open"] + fields["graph"]}

    def defaults(spaces):
        action = [head.default for head in market_env.parallel_env("tiny", spaces=spaces).spaces.of("tenant").heads]
        return play("thin_market", seats={"tenant_0": agents.as_strategy(lambda _: action, spaces)})

    assert defaults("open_graph").summary == defaults("open").summary != defaults("graph").summary


def test_a_part_of_your_own_gets_its_own_choices():
    class Floor(Part):
        def decide(self, view, choices, draft):
            draft.orders.append(set_swap_floor(1 + choices[0]))

    parts = [Floor([Head(name, "", (1, 2, 3), 0)]) for name in "ab"]
    env = agents.parallel_env("tiny", spaces=FLAT.replacing("mine", 1, {"tenant": from_parts([Clock(), *parts])}))
    assert env.reset()[0]["tenant_0"].shape == (7,)
    assert env.spaces.of("tenant").decode(env.view("tenant_0"), [2, 0]) == [set_swap_floor(3), set_swap_floor(1)]


class Floor(Part):
    def __init__(self, since=1):
        super().__init__([Head("floor", "", (1, 2, 3), 1)], since=since)

    def observe(self, features, view):
        features.put("tick", "", view.tick / 10)

    def decide(self, view, choices, draft):
        draft.orders.append(set_swap_floor(1 + choices[0]))


@pytest.mark.parametrize("name", BUNDLED)
def test_a_part_or_a_field_is_added_to_any_spaces_and_the_rest_stay_as_they_were(name):
    base = BUNDLED[name].of("tenant")

    def with_a_field(features, view):
        base.encoder(features, view)
        features.put("tick", "", view.tick / 10)

    view = agents.Match("open_market", 1).run(5).view("tenant_0")
    plain = action_space("tenant", name)
    plain.seed(0)
    action = np.ravel(plain.sample()).tolist()
    wanted = orders_of(base, Draft(view), action)
    with_a_part = from_parts([*base.parts, Floor()]), [0 if base.continuous else 1], [set_swap_floor(2)]
    for role_spaces, more, orders in (with_a_part, (RoleSpaces(with_a_field, base.decoder, base.heads), [], [])):
        kind = MultiDiscrete if more and isinstance(plain, Discrete) else type(plain)  # it then has two heads
        assert type(action_space("tenant", FLAT.replacing("mine", 1, {"tenant": role_spaces}))) is kind
        assert as_array(role_spaces.encode(view)).tolist() == [*as_array(base.encode(view)), 0.5]
        assert Counter(orders_of(role_spaces, Draft(view), action + more)) == Counter(wanted + orders)


@pytest.mark.parametrize("name", ["flat", "open", "graph", "full_discrete"])
@pytest.mark.parametrize("seat", ["tenant_0", "tenant_3", "finops_0", "operator_0"])
def test_a_choice_that_is_masked_changes_nothing(name, seat):
    view = agents.Match("thin_market", 1).run(7).view(seat)
    role_spaces = BUNDLED[name].of(view.role)
    mask = iter(market_env.action_mask(view.role, name, as_array(role_spaces.encode(view))))
    defaults = [head.default for head in role_spaces.heads]
    masked = [[choice for choice in range(size) if not next(mask)] for size in role_spaces.sizes]
    plain_heads = [index for index, head in enumerate(role_spaces.heads) if not head.choice_gates]
    action = [masked[index][-1] if masked[index] and index in plain_heads else at for index, at in enumerate(defaults)]
    assert role_spaces.decode(view, action) == role_spaces.decode(view, defaults)
    assert seat != "tenant_0" or action != defaults


def test_a_policy_plays_the_same_once_a_later_version_has_appended_a_part(monkeypatch):
    path = Path(agents.__file__).parent / "scripted/pretrained_full_tenant.safetensors"
    view = agents.Match("open_market", 1).run(5).view("tenant_0")
    before = Policy.load(path).act(view)
    tenant = from_parts([*BUNDLED["full"].of("tenant").parts, Floor(since=3)])
    monkeypatch.setitem(SPACES, "full", BUNDLED["full"].replacing("full", 3, {"tenant": tenant}))
    assert Policy.load(path).act(view) == before != []
