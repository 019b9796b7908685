"""PPO's settings, under RLlib's names."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from market_env.spaces.declaring import Spaces
from scenarios.files import read_text
from scenarios.parsing import MAX_YAML_BYTES, parse_yaml, validate
from scenarios.schema.base import Amount, Count, Model, Positive, Share

# Each decision has a row for every job or node, so a small batch holds plenty.
ON_DIALS = {"train_batch_size": 2000, "minibatch_size": 256, "num_epochs": 2}
# A clone is near a peak already, and large noisy steps would throw it off.
FROM_A_CLONE = {"train_batch_size": 4000, "minibatch_size": 512, "num_epochs": 2, "lr": 5e-4}
BY_SPACES: dict[str, dict[str, float]] = {
    "compact": {"minibatch_size": 512, "num_epochs": 3, "first_std": 0.3},
    "compact_discrete": {"train_batch_size": 2000, "minibatch_size": 512},
    # In these auctions nothing lasts beyond the next tick, unless the bidders make it.
    "auction": {"minibatch_size": 1024, "num_epochs": 3, "first_std": 0.2, "gamma": 0.3},
    "auction_discrete": {"train_batch_size": 2000, "gamma": 0.9},
}


class PpoSettings(Model):
    """What `train --config` reads. A setting that is left out takes a value that is tuned for the spaces."""

    lr: Positive = Field(1.5e-3, description="Falls to nothing over the run")
    train_batch_size: Count = Field(12_000, description="Decisions of each learning seat between updates")
    minibatch_size: Count = Field(1024, description="Decisions in a gradient step")
    num_epochs: Count = Field(3, description="Passes over each batch")
    clip_param: Positive = Field(0.2, description="Of the probability ratio")
    grad_clip: Positive = Field(1.0, description="Of the gradient's norm")
    entropy_coeff: Amount = Field(0.0, description="Weight of the entropy bonus")
    vf_loss_coeff: Amount = Field(1.0, description="Weight of the value loss")
    gamma: Share = Field(1.0, description="Discount; the score is an episode's plain sum")
    lambda_: Share | None = Field(
        None, description="Of generalised advantage estimation; by default 0.9, or 0.98 for dealers"
    )
    first_std: Positive = Field(0.12, description="The noise that a dial starts with; more on the small spaces")
    credit: bool = Field(True, description="Credit each workflow and node with its own dollars, on the `full` spaces")
    clone_effort: Positive = Field(1.0, le=100, description="Multiplies the episodes and the steps that `--from` takes")
    start: dict[str, int] = Field({}, description="By head, the choice that the bundled network favours at first")
    hold: list[str] = Field([], description="Heads that keep that choice, or their default, and are not learned")

    def tuned_for(self, spaces: Spaces, roles: Collection[str]) -> "PpoSettings":
        """With the tuned value of each setting that was not given."""
        has_dials = any(spaces.of(role).continuous for role in roles)
        # A block or an allowance pays hours later, and a short trace would credit only its cost.
        tuned = {"lambda_": 0.98 if {"broker", "finops"}.intersection(roles) else 0.9}
        return self.filled_in(tuned | (ON_DIALS if has_dials else {}) | BY_SPACES.get(spaces.name, {}))

    def filled_in(self, values: Mapping[str, float]) -> "PpoSettings":
        """With these for the settings that were not given."""
        given = {name for name in self.model_fields_set if getattr(self, name) is not None}
        return self.model_copy(update={name: value for name, value in values.items() if name not in given})

    def for_rllib(self) -> dict[str, Any]:
        """The arguments of `config.training`."""
        theirs = self.model_dump(exclude={"clone_effort", "start", "hold", "first_std", "train_batch_size"})
        theirs["minibatch_size"] = min(self.minibatch_size, self.train_batch_size)
        return theirs | {"train_batch_size_per_learner": self.train_batch_size}


def read_settings(path: Path | None) -> PpoSettings:
    """From a YAML file, or the defaults without one."""
    fields = parse_yaml(read_text(path, MAX_YAML_BYTES), str(path)) if path else None
    return validate(PpoSettings, fields or {}, str(path))
