"""A GPU of the user's own, from its datasheet."""

from typing import Literal

from pydantic import Field

from scenarios.errors import InputError
from scenarios.hardware import GPUS, Gpu
from scenarios.schema.base import Model, Positive


class Datasheet(Model):
    """A GPU that is not bundled."""

    name: str = Field(pattern=r"^[A-Za-z][\w.-]{0,39}$", description="For nodes, pools and runs to use")
    memory_gib: Positive = Field(description="Of one GPU")
    bandwidth_gb_s: Positive = Field(description="Of its memory")
    fp16_tflop_s: Positive = Field(description="Dense, not with sparsity")
    narrowest_bits: Literal[4, 8, 16] = Field(16, description="The narrowest float that it multiplies")
    tdp_w: Positive = Field(500.0, description="Its power limit")
    link_gb_s: Positive = Field(32.0, description="To another GPU, one way")
    family: str = Field("other", description="Whose fitted constants to use, such as hopper")

    def register(self) -> str:
        """Let this process know it by its name, which cannot then mean other figures."""
        speed = (
            self.fp16_tflop_s / GPUS["H100"].fp16_tflop_s * self.bandwidth_gb_s / GPUS["H100"].bandwidth_gb_s
        ) ** 0.5
        gpu = Gpu(**self.model_dump(exclude={"name"}), work_rate=speed)
        if GPUS.setdefault(self.name, gpu) != gpu:
            raise InputError(f"the name {self.name} already stands for a GPU with other figures; choose another")
        return self.name
