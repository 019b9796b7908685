"""TorchRL's PPO for two brokers through `vector_env`: one shared actor with the mask, and a critic on the state."""

import numpy as np
import torch
from tensordict import TensorDict
from tensordict.nn import InteractionType, TensorDictModule
from torch import distributions, nn
from torchrl.modules import MLP, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import agents
from market_env import FULL

SEATS = ["broker_0", "broker_1"]
REWARD_SCALE = 0.002


class MaskedNormal(distributions.Normal):
    """Only the dials that can change anything count towards an action's probability."""

    def __init__(self, loc, mask):
        super().__init__(loc, 0.5)
        self.mask = mask

    def log_prob(self, value):
        return (super().log_prob(value) * self.mask).sum(-1)


def play(env, actor):
    """An episode of every copy, by seat and copy, and then by tick."""

    def seen(observations):
        arrays = {
            "observation": np.concatenate([observations[seat] for seat in SEATS]),
            "mask": np.concatenate([env.action_masks(seat) for seat in SEATS]),
            "state": np.tile(env.state(), (len(SEATS), 1)),
        }
        return TensorDict(arrays, [len(SEATS) * env.num_envs])

    now = seen(env.reset()[0])
    steps = []
    while not steps or not steps[-1]["next", "done"].any():
        actions = actor(now)["action"].clamp(-1, 1).numpy()
        observations, rewards, ended, _, _ = env.step(dict(zip(SEATS, np.split(actions, len(SEATS)))))
        after = seen(observations)
        now["next"] = after.select("state")
        now["next", "reward"] = torch.tensor(np.concatenate([rewards[seat] for seat in SEATS])).float()[:, None]
        now["next", "done"] = torch.tensor(np.concatenate([ended[seat] for seat in SEATS]))[:, None]
        steps.append(now)
        now = after
    return torch.stack(steps, 1)


def train(rounds, copies=8, **overrides):
    """Yields a broker's mean dollars in each round."""
    env = agents.vector_env(
        "open_market", SEATS, copies, spaces=FULL, overrides={"reward_scale": REWARD_SCALE, **overrides}
    )
    env.reset(seed=0)
    fields, dials = env.observation_space(SEATS[0]).shape[0], env.action_space(SEATS[0]).shape[0]
    actor = ProbabilisticActor(
        TensorDictModule(MLP(fields, dials, num_cells=[64]), ["observation"], ["loc"]),
        in_keys=["loc", "mask"],
        distribution_class=MaskedNormal,
        default_interaction_type=InteractionType.RANDOM,
        return_log_prob=True,
    )
    critic = TensorDictModule(MLP(env.state_space.shape[0], 1, num_cells=[64]), ["state"], ["state_value"])
    advantages = GAE(gamma=1.0, lmbda=0.95, value_network=critic)
    loss = ClipPPOLoss(actor, critic, entropy_bonus=False, normalize_advantage=True)
    optimiser = torch.optim.Adam(loss.parameters(), 1e-3)
    for _ in range(rounds):
        with torch.no_grad():
            batch = advantages(play(env, actor))
        yield float(batch["next", "reward"].sum(1).mean()) / REWARD_SCALE
        rows = batch.reshape(-1)
        for chosen in torch.cat([torch.randperm(len(rows)) for _ in range(3)]).split(256):
            losses = loss(rows[chosen])
            optimiser.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"]).backward()
            nn.utils.clip_grad_norm_(loss.parameters(), 1.0)
            optimiser.step()


if __name__ == "__main__":
    torch.manual_seed(0)
    for dollars in train(rounds=20):
        print(f"${dollars:,.0f}", flush=True)
