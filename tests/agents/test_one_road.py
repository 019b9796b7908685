"""However a mechanism, a strategy or a command is reached, it is the same one."""

import pytest

import agents
import market_env
from agents import Match, play
from market_env import Head, Part, from_parts
from market_env.market.registry import BUNDLED
from market_env.orders import inspect_market, set_swap_floor
from market_env.spaces.parts.clock import Clock
from market_env.spaces.roles import FLAT
from scenarios import load

SHORT = {"ticks": 12}
LOG = "gpus,submit,start,duration\n" + "".join(f"8,{hour * 3600},{hour * 3600},1800\n" for hour in range(30))


def three_ways(name, write):
    """Its name, a file and a function. Neither copy declares anything."""
    code = (
        f"from market_env.market.registry import BUNDLED\ndef clear(s, t):\n    return BUNDLED[{name!r}]().clear(s, t)"
    )
    return name, write("mine.py", code), lambda steps, supply: BUNDLED[name]().clear(steps, supply)


def first_rewards(env):
    env.reset(seed=0)
    return [env.step({seat: [0] * len(env.action_space(seat)) for seat in env.agents})[1] for _ in range(3)]


@pytest.mark.parametrize("name", [name for name, kind in BUNDLED.items() if not kind.queues])
def test_a_name_a_file_and_a_function_play_alike(name, write):
    outcomes = [
        (
            Match(mechanism=way, overrides=SHORT).run().scores(),
            first_rewards(agents.parallel_env(learners=["finops_0"], mechanism=way)),
            first_rewards(market_env.parallel_env(mechanism=way)),
        )
        for way in three_ways(name, write)
    ]
    assert outcomes[0] == outcomes[1] == outcomes[2]


def test_they_do_in_tournaments_equilibria_and_comparisons_too(write, tmp_path):
    scenario, log, outcomes = load("baseline", {"ticks": 4}), write("log.csv", LOG), []
    for index, way in enumerate(three_ways("proportional", write)):
        held = agents.run_tournament(
            ["pacing"], scenario, out=tmp_path / str(index), seeds="0:2", mechanism=way, workers=1
        )
        settled = agents.equilibrium(load("tiny"), way, seeds=2, rounds=1)
        compared = agents.compare(jobs=log, gpus=8, mechanisms=[way], seeds=2, workers=1)
        outcomes.append((held.summary(), settled["seats"], compared.study.rows.welfare.tolist()))
    assert outcomes[0] == outcomes[1] == outcomes[2]


def test_a_rule_that_is_like_no_bundled_one_is_the_same_as_a_file_and_a_function(write):
    code = """from market_env import Award
from market_env.market.mechanisms import PayAsBid
def clear(steps, supply):
    return [Award(won.step, won.milli_gpus, 0.9 * won.price) for won in PayAsBid().clear(steps, supply)]"""
    exec(code, names := {})
    as_file, as_function = (Match(mechanism=way, overrides=SHORT) for way in (write("a.py", code), names["clear"]))
    assert as_function.view("tenant_0").rules.bid_sets_payment
    assert as_file.run().scores() == as_function.run().scores()


def test_a_strategy_that_is_swapped_in_does_not_inherit_parameters(write):
    tuned = load("baseline", {"seats.tenant_0.strategy": "pacing", "seats.tenant_0.params": {"gain": 0.5}})
    assert load(tuned, {"seats.tenant_0.strategy": "pacing"}).seats["tenant_0"].params == {"gain": 0.5}
    assert load(tuned, {"seats.tenant_0.strategy": "truthful"}).seats["tenant_0"].params == {}
    both = {"seats.tenant_0.params.multiple": 2, "seats.tenant_0.strategy": "adaptive"}
    assert load(tuned, both).seats["tenant_0"].params == {"multiple": 2}
    write("base.yaml", "extends: baseline\nseats: {tenant_0: {strategy: pacing, params: {gain: 0.5}}}")
    assert (
        load(write("b.yaml", "extends: base.yaml\nseats: {tenant_0: {strategy: truthful}}")).seats["tenant_0"].params
        == {}
    )


def test_a_strategy_is_asked_at_most_once_a_tick_and_orders_can_go_on_top():
    asked = []

    class Counted:
        def act(self, view):
            asked.append(view.tick)
            return [inspect_market()]

    match = Match("tiny", seats={"tenant_0": Counted})
    match.orders("tenant_0").clear()
    match.step({"tenant_0": [*match.orders("tenant_0"), set_swap_floor(3)]})
    match.orders("tenant_0")
    assert match.run(3).result().orders.groupby("tick").size().tolist() == [2, 1, 1] and asked == [0, 1, 2]


def test_asking_for_every_seats_orders_changes_nothing():
    match = Match("open_market", overrides=SHORT)
    while not match.done:
        match.step({seat: match.orders(seat) for seat in match.scenario.seats})
    assert match.result().summary == play("open_market", overrides=SHORT).summary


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


def test_python_gives_what_the_commands_print_and_shows_itself(cli, write, tmp_path):
    log = write("log.csv", LOG)
    fitted = agents.fit(log, workers=1, out=tmp_path / "twin")
    assert fitted.summary() == cli.json("fit", log, "--workers", 1)
    sizes = agents.capacity(fitted.scenario, share=0.9, workers=1)
    assert sizes.summary() == cli.json("capacity", tmp_path / "twin/scenario.yaml", "--share", 0.9, "--workers", 1)
    compared = agents.compare(fitted, ["backfill", "uniform"], seeds=2, workers=1)
    held = agents.run_tournament(["pacing", "noop"], "tiny", out=tmp_path / "cup", seeds=2, workers=1)
    for shown in (fitted, sizes, compared, held):
        assert "<table>" in shown._repr_html_() and "<img" in shown._repr_html_() and " object at " not in repr(shown)
