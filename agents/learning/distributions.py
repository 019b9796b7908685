"""Action distributions for RLlib that treat all heads at once. RLlib's own loop over them, slowly."""

import math
from typing import Any

import torch
from ray.rllib.core.distribution.distribution import Distribution
from ray.rllib.core.distribution.torch.torch_distribution import TorchDeterministic

from agents.policies.network import padding

MEAN, LOG_STD, COUNTED, LOGITS = range(4)  # what `Dials` takes for each head, with one logit for each choice
HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


class _Distribution(Distribution):  # type: ignore[misc]
    def rsample(self, **_: Any) -> Any:
        """A choice has no gradient."""
        raise NotImplementedError("it has choices, so it cannot be reparameterised")

    @staticmethod
    def required_input_dim(space: Any, **_: Any) -> int:
        """Only RLlib's own networks ask."""
        raise NotImplementedError("its module sets the size of its inputs")


class Heads(_Distribution):
    """Independent categoricals, from logits by row, head and choice. With `alone`, an action is one number."""

    def __init__(self, logits: torch.Tensor, alone: bool = False) -> None:
        self.log_probs = logits.log_softmax(2)
        self.alone = alone

    @classmethod
    def from_logits(cls, logits: torch.Tensor, *, positions: Any, illegal: Any, alone: bool) -> "Heads":
        """From RLlib's layout, in which one head's logits follow another's."""
        return cls(logits[:, positions] + illegal.to(logits.device), alone)

    @classmethod
    def for_space(cls, space: Any) -> Any:
        """The class for a `MultiDiscrete` or a `Discrete`."""
        alone = not space.shape
        positions, illegal = map(torch.from_numpy, padding([int(space.n)] if alone else space.nvec.tolist()))
        return cls.get_partial_dist_cls(positions=positions, illegal=illegal, alone=alone)

    def _shaped(self, choices: torch.Tensor) -> torch.Tensor:
        return choices[:, 0] if self.alone else choices

    def sample(self, **_: Any) -> torch.Tensor:
        """By inverting each head's cumulative probabilities."""
        running = self.log_probs.exp().cumsum(2)
        total = running[:, :, -1:]
        return self._shaped((running < total * (1 - torch.rand_like(total))).sum(2))

    def to_deterministic(self) -> Any:
        """Each head's likeliest choice."""
        return TorchDeterministic(self._shaped(self.log_probs.argmax(2)))

    def logp(self, value: torch.Tensor, **_: Any) -> torch.Tensor:
        """Of the whole action."""
        return self.log_probs.gather(2, value.long().reshape(len(value), -1, 1)).sum((1, 2))

    def entropy(self, **_: Any) -> torch.Tensor:
        """Summed over the heads."""
        return -(self.log_probs.exp() * self.log_probs).sum((1, 2))

    def kl(self, other: "Heads", **_: Any) -> torch.Tensor:
        """Summed over the heads."""
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum((1, 2))


class Dials(_Distribution):
    """A `Box` of normal numbers and categorical switches. A head that can change nothing adds no noise.

    `values` has, by head and choice, the number in an action that picks it. A number has one choice, whose value is 0.
    """

    def __init__(self, inputs: torch.Tensor, values: torch.Tensor) -> None:
        self.mean, self.log_std, self.counted = inputs[:, :, MEAN], inputs[:, :, LOG_STD], inputs[:, :, COUNTED]
        self.switches = Heads(inputs[:, :, LOGITS:])
        self.values = values.to(inputs.device)

    @classmethod
    def from_logits(cls, logits: torch.Tensor, *, values: torch.Tensor) -> "Dials":
        """From one row for each observation."""
        return cls(logits.reshape(len(logits), len(values), -1), values)

    def _picking(self, choices: torch.Tensor) -> torch.Tensor:
        return self.values[torch.arange(len(self.values)), choices]

    def sample(self, **_: Any) -> torch.Tensor:
        """Numbers are not clipped here."""
        noise = self.counted * self.log_std.exp() * torch.randn_like(self.mean)
        return self.mean + noise + self._picking(self.switches.sample())

    def to_deterministic(self) -> Any:
        """Each mean, and each likeliest choice."""
        return TorchDeterministic(self.mean + self._picking(self.switches.log_probs.argmax(2)))

    def logp(self, value: torch.Tensor, **_: Any) -> torch.Tensor:
        """Of the whole action."""
        noise = (value - self.mean) / self.log_std.exp()
        of_numbers = -(self.counted * (noise.square() / 2 + self.log_std + HALF_LOG_TWO_PI)).sum(1)
        return of_numbers + self.switches.logp((value[:, :, None] - self.values).abs().argmin(2))

    def entropy(self, **_: Any) -> torch.Tensor:
        """Summed over the heads."""
        return (self.counted * (self.log_std + HALF_LOG_TWO_PI + 0.5)).sum(1) + self.switches.entropy()

    def kl(self, other: "Dials", **_: Any) -> torch.Tensor:
        """Summed over the heads."""
        spread = ((2 * self.log_std).exp() + (self.mean - other.mean).square()) / (2 * other.log_std).exp()
        of_numbers = self.counted * (other.log_std - self.log_std + (spread - 1) / 2)
        return of_numbers.sum(1) + self.switches.kl(other.switches)
