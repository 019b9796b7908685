"""Each way of learning on the flagship's spaces, and other libraries on them."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import agents
from agents import Match
from agents.environments import draw_rivals
from agents.learning.validation import Validation
from agents.policies import dial_network
from market_env import FULL
from market_env.spaces.layout import layout_of
from scenarios import load

pytestmark = pytest.mark.xdist_group("dials")
DOCS = Path(__file__).parents[3] / "docs"
QUICKLY = {"workers": 1, "validation_seeds": 2}
# Only a higher bid than the first action's reaches this reserve.
EXPENSIVE = load("tiny", {"spaces": "full", "market.reserve": 6})


def test_numpy_and_torch_agree():
    import torch

    weights = dial_network.first_weights("tenant", 0, FULL)
    layouts = layout_of("tenant", FULL)
    rows = dial_network.rows_of(layouts, agents.vector_env("open_market", num_envs=2).reset(seed=0)[0]["tenant_0"])
    tensors = [{name: torch.tensor(array) for name, array in arrays.items()} for arrays in (weights, rows)]
    for layout in layouts:
        ours = dial_network.outputs(weights, layout, rows, rows["seat"])
        theirs = dial_network.outputs(tensors[0], layout, tensors[1], tensors[1]["seat"], torch)
        assert all(np.allclose(one, other.numpy(), atol=1e-4) for one, other in zip(ours, theirs))


@pytest.mark.parametrize(
    "method", [{}, {"memory": True, "central_critic": True}, {"algorithm": "es"}], ids=["ppo", "memory", "es"]
)
def test_each_method_learns_to_bid_enough_and_keeps_its_best_policy(method, tmp_path):
    config = {"train_batch_size": 300, "lr": 0.005}
    trained = agents.train(EXPENSIVE, out=tmp_path, steps=6000, config=config, **QUICKLY, **method)
    rewards = [point["tenant_0"] for point in trained.curve]
    assert max(rewards) > rewards[0] + 20
    assert agents.evaluate(trained.policy, EXPENSIVE, seeds=range(2))["mean"] == pytest.approx(max(rewards))


def test_a_clone_plays_as_its_teacher_does(tmp_path):
    config = {"clone_effort": 0.1, "train_batch_size": 50}
    trained = agents.train(EXPENSIVE, out=tmp_path, steps=1, start_from="truthful", config=config, **QUICKLY)
    assert trained.curve[0]["tenant_0"] == pytest.approx(
        agents.evaluate("truthful", EXPENSIVE, seeds=range(2))["mean"], abs=5
    )


def test_seats_that_learn_together_are_each_compared_in_the_same_world(tmp_path):
    scenario = load("open_market", {"ticks": 10})
    seats = ["tenant_1", "broker_0", "finops_0", "operator_0"]
    rivals = {"broker_1": ["noop", "merchant"]}
    trained = agents.train(
        scenario, seats, out=tmp_path, steps=1, config={"train_batch_size": 40}, rivals=rivals, **QUICKLY
    )
    found = trained.verdict["seats"]["broker_0"]
    together = dict.fromkeys(seats, trained.policy)

    def dollars(seating):
        seeds = Validation(scenario, {}, 2).verdict_seeds
        return np.mean(
            [Match(scenario, seed, draw_rivals(rivals, seed) | seating).run().scores()["broker_0"] for seed in seeds]
        )

    assert found["gain"] == pytest.approx(dollars(together) - dollars(together | {"broker_0": found["script"]}))
    assert "welfare" in repr(trained)


def test_torchrl_learns_through_the_vector_env_with_masks_and_the_state():
    import torch

    torch.manual_seed(0)
    short_blocks = {"ticks": 12, "market.forwards.window_ticks": 1}
    before, after = runpy.run_path(str(DOCS / "torchrl_mappo.py"))["train"](rounds=8, episodes=16, **short_blocks)
    assert before.mean() + 10 < after.mean()


STOCK = """
import json, runpy, sys
from pathlib import Path
import numpy as np, torch
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
import agents
from agents.learning.ray_start import ray_session

docs = Path(sys.argv[1])
small = {"train_batch_size_per_learner": 96, "minibatch_size": 48}
stock = runpy.run_path(str(docs / "stock_rllib.py"))["build"]
with ray_session(cpus=1):
    masked = runpy.run_path(str(docs / "masked_rllib.py"))["build"](ticks=12).training(**small).build_algo()
    module = RLModuleSpec(module_class=runpy.run_path(str(docs / "own_module.py"))["Small"])
    own = stock().training(**small).rl_module(rl_module_spec=module).build_algo()
    losses = [algorithm.train()["learners"] for algorithm in (masked, own)]
    config = stock().training(**small, lr=0.003)
    config.env_runners(env_to_module_connector=lambda *_, **__: MeanStdFilter(multi_agent=True))
    algorithm = config.build_algo()
    algorithm.train()
    algorithm.save_to_path(Path("checkpoint").absolute())
    filters = next(c for c in algorithm.env_runner._env_to_module.connectors if isinstance(c, MeanStdFilter))._filters
    module = algorithm.get_module("tenant_0")

    def as_trained(observation):
        scaled = torch.tensor(filters["tenant_0"](observation, update=False)[None]).float()
        logits = module.forward_inference({"obs": scaled})["action_dist_inputs"][0].detach().numpy()
        return [part.argmax() for part in np.split(logits, np.cumsum(module.action_space.nvec)[:-1])]

    earned = agents.evaluate(agents.as_strategy(as_trained), seeds=range(2))["mean"]
print(json.dumps([float(losses[0]["broker"]["policy_loss"]), float(losses[1]["tenant_0"]["policy_loss"]), earned]))
"""


def test_stock_rllib_trains_the_manuals_modules_and_an_export_keeps_its_filter(cli, tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", STOCK, DOCS], cwd=tmp_path, text=True)
    *losses, earned = json.loads(printed.splitlines()[-1])
    cli("export", tmp_path / "checkpoint", "--out", tmp_path / "policy.safetensors")
    assert np.isfinite(losses).all()
    assert agents.evaluate(tmp_path / "policy.safetensors", seeds=range(2))["mean"] == pytest.approx(earned)


def test_learners_that_compete_keep_their_last_policy(tmp_path):
    trained = agents.train("private_values", out=tmp_path, steps=20_000, config={"train_batch_size": 1000}, **QUICKLY)
    assert trained.best == len(trained.curve) - 1 > 1
