"""RLlib's PPO Learner, with a ratio and an advantage for each slot, and a loss for behaviour cloning."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.torch_utils import explained_variance

from agents.learning.batches import minibatches
from agents.learning.distributions import HALF_LOG_TWO_PI
from agents.learning.rl_module import arrays_of
from agents.policies import dial_network as network
from agents.policies.dial_network import Rows
from agents.policies.network import Weights
from market_env.spaces.layout import SlotLayout

ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")
NUMBER_ERROR = 0.05  # an imitated number that is this far out costs about as much as a wrong choice
LARGEST_LOG_RATIO = 3.0


def imitation_loss(layout: SlotLayout, batch: Any, means: torch.Tensor, logs: torch.Tensor) -> torch.Tensor:
    """Of one part, for each observation: cross-entropy for its switches, and a Huber loss for its numbers."""
    name = layout.part.name
    choices = batch[f"{name}.choices"].long()  # -1 where it makes no difference
    chosen_logs = logs.gather(2, choices.clamp(min=0)[:, :, None])[:, :, 0]
    possible = (choices >= 0) & (chosen_logs > -1e3)
    errors = torch.nn.functional.smooth_l1_loss(
        means, batch[f"{name}.numbers"], reduction="none", beta=NUMBER_ERROR / 2
    )
    total: torch.Tensor = (batch[f"{name}.counted"] * errors).sum() / NUMBER_ERROR - (possible * chosen_logs).sum()
    return total / len(batch["seat"])


def surrogate(name: str, batch: Any, means: Any, log_std: Any, logs: Any, clip: float) -> dict[str, torch.Tensor]:
    """PPO's clipped objective as a loss, with the entropy and an estimate of the KL, each a mean over a part's rows."""
    counted = batch[f"{name}.counted"]
    noise = (batch[f"{name}.numbers"] - means) / log_std.exp()
    log_prob = logs.gather(2, batch[f"{name}.choices"].long()[:, :, None]).sum((1, 2))
    log_prob = log_prob - (counted * (noise.square() / 2 + log_std)).sum(1)
    log_ratio = (log_prob - batch[f"{name}.log_prob"]).clamp(max=LARGEST_LOG_RATIO)
    ratio, advantage = log_ratio.exp(), batch[f"{name}.advantage"]
    entropy = (counted * (log_std + HALF_LOG_TWO_PI + 0.5)).sum(1) - (logs.exp() * logs).sum((1, 2))
    return {
        "policy_loss": -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean(),
        "entropy": entropy.mean(),
        "mean_kl_loss": (ratio - 1 - log_ratio).mean(),
    }


class MarketLearner(PPOTorchLearner):  # type: ignore[misc]
    """It takes batches of arrays. Those of whole actions get RLlib's own loss."""

    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Any, fwd_out: Any) -> Any:
        """A batch of rows with no targets for the critic is one to imitate."""
        if "obs" in batch:
            return super().compute_loss_for_module(module_id=module_id, config=config, batch=batch, fwd_out=fwd_out)
        module = self.module[module_id].unwrapped()
        parts = [(layout, *fwd_out[layout.part.name]) for layout in module.layouts]
        parts = [(layout, means, logits.log_softmax(2)) for layout, means, logits in parts if len(means)]
        if "value_targets" not in batch:
            anchor = 0.0 * module.arrays["value.out.b"].sum()  # a batch may have no rows, and a loss needs a gradient
            return anchor + sum(imitation_loss(layout, batch, means, logs) for layout, means, logs in parts)
        arrays, values = module.arrays, module.compute_values(batch)
        terms = dict.fromkeys(("policy_loss", "entropy", "mean_kl_loss"), values.new_zeros(()))
        terms["vf_loss"] = (values - batch["value_targets"]).square().clamp(max=config.vf_clip_param).mean()
        for layout, means, logs in parts:
            name = layout.part.name
            log_std = arrays[f"policy.{name}.log_std"][: means.shape[1]]
            for term, value in surrogate(name, batch, means, log_std, logs, config.clip_param).items():
                terms[term] = terms[term] + value
            if f"{name}.value_target" in batch:
                errors = network.slot_values(arrays, name, batch, torch) - batch[f"{name}.value_target"]
                terms["vf_loss"] = terms["vf_loss"] + errors.square().mean()
        explained = explained_variance(batch["value_targets"], values)
        self.metrics.log_dict(terms | {"vf_explained_var": explained}, key=module_id, window=1)
        loss = terms["policy_loss"] + config.vf_loss_coeff * terms["vf_loss"]
        if entropy_coeff := self.entropy_coeff_schedulers_per_module[module_id].get_current_value():
            loss = loss - entropy_coeff * terms["entropy"]
        if config.use_kl_loss:
            loss = loss + self.curr_kl_coeffs_per_module[module_id] * terms["mean_kl_loss"]
        return loss

    def descend(
        self, batches: Mapping[str, Rows], epochs: int, size: int, rate_share: float, seed: int, steps_so_far: int = 0
    ) -> Any:
        """So many shuffled passes over each module's batch, at a share of the learning rate. Returns the metrics."""
        rng = np.random.default_rng(seed)  # RLlib's own shuffle takes no seed, and knows nothing of rows
        timesteps = {"num_env_steps_sampled_lifetime": steps_so_far}
        for key, batch in batches.items():
            whole_episodes = bool(self.module[key].unwrapped().model_config.get("memory"))
            for _ in range(epochs if self.should_module_be_updated(key) else 0):
                for minibatch in minibatches(batch, size, whole_episodes, rng):
                    # RLlib puts its own rate back after each update.
                    self.get_optimizer(key).param_groups[0]["lr"] *= rate_share
                    samples = SampleBatch({"tick": minibatch["tick"]} | minibatch)
                    whole = MultiAgentBatch({key: samples}, len(minibatch["tick"]))
                    self.update(batch=whole, timesteps=timesteps, _no_metrics_reduce=True)
        return self.metrics.reduce()

    def stored(self) -> Weights:
        """Weights and the optimiser's moments, as a checkpoint holds them."""
        arrays: Weights = {}
        for key, module in self.module.items():
            for name, array in arrays_of(module.unwrapped()).items():
                parts = {"weights": array.detach(), **self.get_optimizer(key).state.get(array, {})}
                arrays |= {f"{key}/{name}/{part}": tensor.cpu().numpy().copy() for part, tensor in parts.items()}
        return arrays

    def restore(self, arrays: Weights) -> None:
        """Go on from these arrays of a checkpoint. Weights that come without moments start the optimiser afresh."""
        for key, module in self.module.items():
            for name, array in arrays_of(module.unwrapped()).items():
                if f"{key}/{name}/weights" not in arrays:
                    continue
                array.data.copy_(torch.tensor(arrays[f"{key}/{name}/weights"]))
                self.get_optimizer(key).state.pop(array, None)
                if f"{key}/{name}/step" in arrays:
                    moments = {part: torch.tensor(arrays[f"{key}/{name}/{part}"]) for part in ADAM_STATE}
                    self.get_optimizer(key).state[array] = moments
