"""The loss and the advantages, against values worked by hand and against RLlib's own."""

import math

import numpy as np
import pytest
import torch
from ray.rllib.utils.postprocessing.value_predictions import compute_value_targets

import agents
from agents.learning.credit import advantages_by_key, seat_advantages
from agents.learning.learner import surrogate
from agents.learning.sampling import sample, train_batch
from agents.policies.dial_network import first_weights
from market_env import FULL
from market_env.spaces.layout import layout_of

pytestmark = pytest.mark.xdist_group("dials")


def test_advantages_by_hand():
    rewards, values = np.array([[1.0, 2.0], [3.0, 0.0]]), np.array([[0.5, 1.0], [0.5, 1.0]])
    # The last errors are 1 and -1, and the first 1 + 0.9 - 0.5 and 3 + 0.9 - 0.5.
    advantages, targets = seat_advantages(rewards, values, gamma=0.9, gae_lambda=0.5, twins=1)
    assert advantages == pytest.approx(np.array([[1.4 + 0.45, 1.0], [3.4 - 0.45, -1.0]]))
    assert targets == pytest.approx(advantages + values)
    assert seat_advantages(rewards, values, 0.9, 0.5, twins=2)[0] == pytest.approx(np.array([[-0.55, 1], [0.55, -1]]))


def test_value_targets_are_rllibs():
    rewards, values = np.random.default_rng(0).normal(size=(2, 1, 20))
    # RLlib takes one more step, which is terminal and has no reward.
    ended = np.arange(21) == 20
    theirs = compute_value_targets(np.append(values, 0), np.append(rewards, 0), ended, ended & False, 0.97, 0.8)
    assert seat_advantages(rewards, values, 0.97, 0.8, 1)[1][0] == pytest.approx(theirs[:20], abs=1e-5)


def test_a_workflow_is_credited_with_its_own_dollars_at_the_shadow_price():
    layout = next(layout for layout in layout_of("tenant", FULL) if layout.part.name == "job")
    weights = {name: 0 * array for name, array in first_weights("tenant", 0, FULL).items()}  # the critic says 0
    batch = {
        "job.rows": np.zeros((3, layout.part.slot_fields), np.float32),
        "job.owner": np.array([0, 0, 1]),
        "job.key": np.array([0, 1, 0]),
        "critic": np.zeros((2, len(weights["value.first.w"])), np.float32),
    }
    # Workflow 0 pays $1, and then earns $10 and pays $1. Workflow 1 pays $3.
    ledger = [(0, 0, 0, 0.0, 1.0), (0, 1, 0, 10.0, 1.0), (0, 0, 1, 0.0, 3.0)]
    found = advantages_by_key(weights, layout, batch, ledger, np.full((1, 2), 2.0))
    assert found["job.advantage"] == pytest.approx([-2 + 0.8 * 8, -6, 8])


def test_the_clipped_loss_by_hand():
    batch = {"p.counted": torch.ones(2, 1), "p.numbers": torch.zeros(2, 1), "p.choices": torch.zeros(2, 0)}
    batch |= {"p.log_prob": -torch.tensor([1.5, 0.9]).log(), "p.advantage": torch.tensor([2.0, -1.0])}
    terms = surrogate("p", batch, torch.zeros(2, 1), torch.zeros(1), torch.zeros(2, 0, 1), clip=0.2)
    assert float(terms["policy_loss"]) == pytest.approx(-(1.2 * 2 - 0.9) / 2)  # the ratios are 1.5 and 0.9
    assert float(terms["entropy"]) == pytest.approx(math.log(2 * math.pi * math.e) / 2)


def test_with_one_slot_the_loss_is_rllibs_own():
    config = agents.ppo_config("private_values").training(train_batch_size_per_learner=1024, entropy_coeff=0.01)
    algorithm = config.debugging(seed=0).build_algo()
    rows = train_batch([sample(algorithm.tasks()[0])[0].batches["tenant"]])
    rows = {name: torch.tensor(array) for name, array in rows.items()}
    observations = rows["bid.rows"][rows["bid.owner"].argsort()]
    by_observation = {name: rows[f"bid.{name}"][rows["bid.owner"].argsort()] for name in ("numbers", "advantage")}

    def losses(learner):
        module = learner.module["tenant"]
        before = module.forward_train({"obs": observations})["action_dist_inputs"].detach()
        whole = {"obs": observations, "actions": by_observation["numbers"], "action_dist_inputs": before}
        whole["action_logp"] = module.get_train_action_dist_cls().from_logits(before).logp(whole["actions"])
        whole |= {"advantages": by_observation["advantage"], "value_targets": rows["value_targets"]}
        module.arrays["policy.bid.out.b"].data += 0.1  # so that some ratios are clipped
        options = {"module_id": "tenant", "config": algorithm.config}
        return [
            learner.compute_loss_for_module(**options, batch=batch, fwd_out=module.forward_train(batch)).item()
            for batch in (rows, whole)
        ]

    ours, theirs = algorithm.on_learner(losses)
    assert ours == pytest.approx(theirs, rel=1e-4)
