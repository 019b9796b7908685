"""How a network explores, and how its decisions become a batch: slot by slot, or as whole actions."""

from typing import Any

import numpy as np
import torch

from agents.learning.batches import stacked
from agents.learning.credit import ByTick, Ledgerline, advantages_by_key, shadow_prices
from agents.learning.rl_module import arrays_of
from agents.policies import dial_network as network
from agents.policies.dial_network import Rows
from agents.policies.network import Weights
from agents.vector import vector_env
from market_env.spaces.gym import observation_fields
from market_env.spaces.layout import SlotLayout, layout_of
from scenarios.schema.scenario import role_of

PACE = "prospects.pace"


class WholeActor:
    """Any RLModule. The batch axis runs through each of its seats' episodes in turn."""

    def __init__(self, spec: Any, weights: Weights) -> None:
        self.module = spec.build().eval()
        for name, array in arrays_of(self.module).items():
            array.data.copy_(torch.tensor(weights[name]))
        self.ticks: list[Rows] = []

    @torch.no_grad()
    def act(self, observations: Any, state: Any) -> Any:
        """An action for each observation."""
        inputs = self.module.forward_exploration({"obs": torch.from_numpy(observations)})["action_dist_inputs"]
        distribution = self.module.get_exploration_action_dist_cls().from_logits(inputs)
        actions = distribution.sample()
        drawn = {"actions": actions, "action_logp": distribution.logp(actions), "action_dist_inputs": inputs}
        self.ticks.append({"obs": observations} | {name: tensor.numpy() for name, tensor in drawn.items()})
        return actions.clamp(-1, 1).numpy() if actions.is_floating_point() else actions.numpy()

    def note(self) -> None:
        """It needs nothing but the reward."""

    @torch.no_grad()
    def finish(self) -> tuple[Rows, Any]:
        """Its decisions, and the critic's estimate for each."""
        batch = stacked(self.ticks)
        return batch, self.module.compute_values({"obs": torch.from_numpy(batch["obs"])}).numpy()

    def credited(self, batch: Rows, advantages: ByTick, shadow_price: float) -> Rows:
        """What the batch still lacks, given each decision's advantage in dollars."""
        return {"advantages": advantages.ravel()}


def number_weights(layout: SlotLayout, slots: Any, choices: Any) -> Any:
    """By row and number: 1 where it makes a difference, given the row's choices."""
    always_on = np.ones((len(choices), 1), bool)  # the last column, for the numbers that have no switch
    switched_on = np.concatenate([choices > 0, always_on], 1)[:, layout.number_switches]
    return (switched_on & (slots[:, layout.number_gates] > 0)).astype(np.float32)


def _explore(weights: Weights, layout: SlotLayout, rows: Rows, seat: Any, rng: np.random.Generator) -> Rows:
    """Draw each row's numbers and choices, with the log of their chance."""
    name = layout.part.name
    means, logits = network.outputs(weights, layout, rows, seat)
    logs = logits - logits.max(2, keepdims=True)
    logs -= np.log(np.exp(logs).sum(2, keepdims=True))
    choices = (logs + rng.gumbel(size=logs.shape)).argmax(2)
    log_std = weights[f"policy.{name}.log_std"][: means.shape[1]]
    noise = rng.standard_normal(means.shape, np.float32)
    counted = number_weights(layout, rows[f"{name}.rows"], choices)
    log_prob = np.take_along_axis(logs, choices[:, :, None], 2).sum((1, 2))
    log_prob -= (counted * (noise**2 / 2 + log_std)).sum(1)
    return {
        f"{name}.numbers": means + noise * np.exp(log_std),
        f"{name}.choices": choices,
        f"{name}.counted": counted,
        f"{name}.log_prob": log_prob,
    }


class SlotActor:
    """The bundled network on a `Box`, in NumPy, which is quicker for so few rows. With `credit`, see credit.py."""

    def __init__(self, env: vector_env, seats: list[str], weights: Weights, credit: bool, seed: int) -> None:
        self.env = env
        self.seats = seats
        self.weights = weights
        self.role = role_of(seats[0])
        self.layouts = layout_of(self.role, env.spaces)
        self.rng = np.random.default_rng(seed)
        self.ticks: list[Rows] = []
        self.memory: Any = None
        self.credited_layouts = [layout for layout in self.layouts if layout.part.credited and credit]
        self.ledger: dict[str, list[Ledgerline]] = {layout.part.name: [] for layout in self.credited_layouts}

    def act(self, observations: Any, state: Any) -> Any:
        """An action for each observation. A central critic also gets the `state`."""
        env = self.env
        rows = network.rows_of(self.layouts, observations)
        rows["critic"] = rows["seat"]
        if state is not None:
            rows["critic"] = np.concatenate([rows["seat"], np.tile(state, (len(self.seats), 1))], 1)
        seat_fields, self.memory = network.with_memory(self.weights, rows["seat"], self.memory)
        actions = np.zeros((len(seat_fields), len(env.spaces.of(self.role).heads)), np.float32)
        for layout in self.layouts:
            name = layout.part.name
            rows |= _explore(self.weights, layout, rows, seat_fields, self.rng)
            network.write_action(layout, actions, rows, rows[f"{name}.numbers"], rows[f"{name}.choices"])
        for layout in self.credited_layouts:
            name = layout.part.name
            drafts = [learners.draft(env.agents.index(seat)) for seat in self.seats for learners in env.learners]
            keys = np.array([layout.part.keys(draft) for draft in drafts])
            rows[f"{name}.key"] = keys[rows[f"{name}.owner"], rows[f"{name}.slot"]]
        self.ticks.append(rows)
        return actions

    def note(self) -> None:
        """Each key's dollars in the tick that has just been played."""
        tick = len(self.ticks) - 1
        played = [(seat, learners) for seat in self.seats for learners in self.env.learners]
        for layout in self.credited_layouts:
            for episode, (seat, learners) in enumerate(played):
                after = learners.draft(self.env.agents.index(seat)).view
                shares = layout.part.credit(after, learners.episode.game.by_name[seat].job_dollars)
                self.ledger[layout.part.name] += [(episode, tick, *share) for share in shares]

    def finish(self) -> tuple[Rows, Any]:
        """Its decisions, and the critic's estimate for each."""
        batch = stacked(self.ticks)
        return batch, network.seat_values(self.weights, batch)

    def credited(self, batch: Rows, advantages: ByTick, shadow_price: float) -> Rows:
        """What the batch still lacks, given each decision's advantage in dollars."""
        more = {
            f"{layout.part.name}.advantage": advantages.ravel()[batch[f"{layout.part.name}.owner"]]
            for layout in self.layouts
        }
        names = [name for name, _ in observation_fields(self.role, self.env.spaces)]
        log_pace = np.zeros_like(advantages)
        if PACE in names and self.credited_layouts:
            more["log_pace"] = batch["seat"][:, names.index(PACE)] / 2
            log_pace = more["log_pace"].reshape(advantages.shape)
        for layout in self.credited_layouts:
            prices = shadow_prices(log_pace, shadow_price)
            more |= advantages_by_key(self.weights, layout, batch, self.ledger[layout.part.name], prices)
        return more
