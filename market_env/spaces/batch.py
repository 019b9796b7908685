"""What a step of many episodes returns, written straight into a buffer for each of its arrays."""

from typing import Any

from librt.strings import BytesWriter, write_f64_le, write_i64_le

from market_env.spaces.declaring import Features
from market_env.spaces.learners import Learners


class Batch:
    """Each buffer has a row for each copy. A copy is added right after its tick, while it is in the CPU's cache."""

    def __init__(self, agents: int, gives_infos: bool) -> None:
        self.gives_infos = gives_infos
        self.observations = [Features() for _ in range(agents)]  # float32
        self.rewards = BytesWriter()  # float64, by copy and then by agent
        self.infos = BytesWriter()  # likewise, and then by INFO_KEYS
        self.slot_rewards = [BytesWriter() for _ in range(agents)]  # float32
        self.slot_workflows = [BytesWriter() for _ in range(agents)]  # int64

    def __reduce__(self) -> Any:
        return Batch, (len(self.observations), self.gives_infos)

    def clear(self) -> None:
        """For the next step. The buffers keep their room."""
        for features in self.observations:
            features.buffer.truncate(0)
        for buffer in [self.rewards, self.infos, *self.slot_rewards, *self.slot_workflows]:
            buffer.truncate(0)

    def add(self, learners: Learners, gains: list[int] | None, rewards: list[float]) -> None:
        """The next copy. Without gains it has just been reset, or was left alone."""
        for agent, features in enumerate(self.observations):
            learners.observe(agent, features)
            write_f64_le(self.rewards, rewards[agent])
            if self.gives_infos:
                learners.write_info(agent, gains, self.infos)
                learners.write_slot_rewards(agent, gains is not None, self.slot_rewards[agent])
                workflows = self.slot_workflows[agent]
                for workflow in learners.slotted_workflows[agent]:
                    write_i64_le(workflows, workflow)
