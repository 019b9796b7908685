"""PPO's settings, under RLlib's names."""

from pathlib import Path

from pydantic import Field

from scenarios.files import read_text
from scenarios.parsing import MAX_YAML_BYTES, parse_yaml, validate
from scenarios.schema.base import Amount, Count, Model, Positive, Share


class PpoSettings(Model):
    """What `train --config` reads."""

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
    credit: bool = Field(True, description="Credit each workflow and node with its own dollars, on the `full` spaces")
    clone_effort: Positive = Field(1.0, le=100, description="Multiplies the episodes and the steps that `--from` takes")
    start: dict[str, int] = Field({}, description="By head, the choice that the bundled network favours at first")
    hold: list[str] = Field([], description="Heads that keep that choice, or their default, and are not learned")

    def for_dials(self, from_a_clone: bool) -> "PpoSettings":
        """With other defaults. Each decision has a row for every job or node, so a small batch holds plenty."""
        usual: dict[str, float] = {"train_batch_size": 2000, "minibatch_size": 256, "num_epochs": 2}
        if from_a_clone:  # it is near a peak already, and large noisy steps would throw it off
            usual = {"train_batch_size": 4000, "minibatch_size": 512, "num_epochs": 2, "lr": 5e-4}
        return self.model_copy(
            update={name: value for name, value in usual.items() if name not in self.model_fields_set}
        )

    def trace_decay(self, pays_late: bool) -> float:
        """`lambda_`. A block or an allowance pays hours later, and a short trace would credit only its cost."""
        if self.lambda_ is not None:
            return self.lambda_
        return 0.98 if pays_late else 0.9


def read_settings(path: Path | None) -> PpoSettings:
    """From a YAML file, or the defaults without one."""
    fields = parse_yaml(read_text(path, MAX_YAML_BYTES), str(path)) if path else None
    return validate(PpoSettings, fields or {}, str(path))
