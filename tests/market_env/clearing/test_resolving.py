import pytest

import agents
import market_env
from agents import Match
from market_env.clearing.registry import BUNDLED
from scenarios import load

SHORT = {"ticks": 12}
LOG = "gpus,submit,start,duration\n" + "".join(f"8,{hour * 3600},{hour * 3600},1800\n" for hour in range(30))


def three_ways(name, write):
    """Its name, a file and a function. Neither copy declares anything."""
    code = "from market_env.clearing.registry import BUNDLED\n"
    code += f"def clear(s, t):\n    return BUNDLED[{name!r}]().clear(s, t)"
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


def test_python_gives_what_the_commands_print_and_shows_itself(cli, write, tmp_path):
    log = write("log.csv", LOG)
    fitted = agents.fit(log, workers=1, out=tmp_path / "twin")
    assert fitted.summary() == cli.json("fit", log, "--workers", 1)
    sizes = agents.capacity(fitted.scenario, share=0.9, workers=1)
    assert sizes.summary() == cli.json("capacity", tmp_path / "twin/scenario.yaml", "--share", 0.9, "--workers", 1)
    compared = agents.compare(fitted, ["backfill", "uniform"], seeds=2, workers=1)
    held = agents.run_tournament(["pacing", "noop"], "tiny", out=tmp_path / "cup", seeds=2, workers=1)
    for shown in (fitted, sizes, compared, held):
        assert "<table" in shown._repr_html_() and "<img" in shown._repr_html_() and " object at " not in repr(shown)
