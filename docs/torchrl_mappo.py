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
from market_env.spaces.layout import layout_of

SEATS = ["broker_0", "broker_1"]
REWARD_SCALE = 0.002
COPIES = 8
# One small network plays every delivery window, and so learns from all of them. The other dials stay at zero.
WINDOWS = next(layout for layout in layout_of("broker", FULL) if layout.part.name == "window")
SPREAD = 0.22  # a dial with choices switches at 0.5, so this buys a few blocks a day


class MaskedNormal(distributions.Normal):
    """Only the dials that can change anything count towards an action's probability."""

    def __init__(self, loc, mask):
        super().__init__(loc, SPREAD)
        self.mask = mask

    def log_prob(self, value):
        return (super().log_prob(value) * self.mask).sum((-1, -2))


def play(env, actor, seeds):
    """An episode of every copy, by seat and copy, and then by tick."""

    def seen(observations):
        arrays = {
            "observation": WINDOWS.slots_of(np.concatenate([observations[seat] for seat in SEATS])),
            "mask": WINDOWS.dials_of(np.concatenate([env.action_masks(seat) for seat in SEATS])),
            "state": np.tile(env.state(), (len(SEATS), 1)),
        }
        return TensorDict(arrays, [len(SEATS) * env.num_envs])

    now = seen(env.reset(seeds)[0])
    steps = []
    while not steps or not steps[-1]["next", "done"].any():
        actions = np.zeros((len(now), *env.action_space(SEATS[0]).shape), np.float32)
        WINDOWS.dials_of(actions)[:] = actor(now)["action"].clamp(-1, 1).numpy()
        observations, rewards, ended, _, _ = env.step(dict(zip(SEATS, np.split(actions, len(SEATS)))))
        after = seen(observations)
        now["next"] = after.select("state")
        now["next", "reward"] = torch.tensor(np.concatenate([rewards[seat] for seat in SEATS])).float()[:, None]
        now["next", "done"] = torch.tensor(np.concatenate([ended[seat] for seat in SEATS]))[:, None]
        steps.append(now)
        now = after
    return torch.stack(steps, 1)


def dollars(env, actor, episodes):
    """The brokers' mean in each of so many episodes that training never meets."""
    with torch.no_grad():
        played = [play(env, actor, first)["next", "reward"] for first in range(0, episodes, COPIES)]
    return torch.cat([rewards.reshape(len(SEATS), COPIES, -1).sum(2).mean(0) for rewards in played]) / REWARD_SCALE


def train(rounds, episodes, **overrides):
    """Returns the dollars before and after, on the same seeds."""
    env = agents.vector_env(
        "open_market", SEATS, COPIES, spaces=FULL, overrides={"reward_scale": REWARD_SCALE, **overrides}
    )
    network = MLP(WINDOWS.part.slot_fields, len(WINDOWS.part.dials), num_cells=[32])
    # It starts from the action of zeros, which is a plain one. Wilder play spends the whole budget whatever it tries.
    nn.init.zeros_(network[-1].weight)
    nn.init.zeros_(network[-1].bias)
    actor = ProbabilisticActor(
        TensorDictModule(network, ["observation"], ["loc"]),
        in_keys=["loc", "mask"],
        distribution_class=MaskedNormal,
        default_interaction_type=InteractionType.RANDOM,
        return_log_prob=True,
    )
    critic = TensorDictModule(MLP(env.state_space.shape[0], 1, num_cells=[64]), ["state"], ["state_value"])
    advantages = GAE(gamma=1.0, lmbda=0.98, value_network=critic)
    loss = ClipPPOLoss(actor, critic, entropy_bonus=False, normalize_advantage=True)
    optimiser = torch.optim.Adam(loss.parameters(), 2e-3)
    before = dollars(env, actor, episodes)
    for number in range(rounds):
        # Every copy meets the same random draws, so taking off their mean leaves what the actions did.
        with torch.no_grad():
            batch = advantages(play(env, actor, [2**32 + number] * COPIES))
        by_copy = batch["advantage"].reshape(len(SEATS), COPIES, -1)
        batch["advantage"] = (by_copy - by_copy.mean(1, keepdim=True)).reshape(batch["advantage"].shape)
        rows = batch.reshape(-1)
        for chosen in torch.cat([torch.randperm(len(rows)) for _ in range(3)]).split(256):
            losses = loss(rows[chosen])
            optimiser.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"]).backward()
            nn.utils.clip_grad_norm_(loss.parameters(), 1.0)
            optimiser.step()
    return before, dollars(env, actor, episodes)


if __name__ == "__main__":
    torch.manual_seed(0)
    before, after = train(rounds=24, episodes=48)
    error = 1.96 * (after - before).std() / len(after) ** 0.5
    print(f"From ${before.mean():,.0f}, a broker gains ${(after - before).mean():,.0f} ± {error:,.0f}")
