"""The inner loop of every environment: from views to observations, from actions to orders, and a tick's infos."""

from typing import Any, Final

from librt.strings import BytesWriter, write_f32_le, write_f64_le
from librt.vecs import vec

from market_env.core.ledger import KINDS
from market_env.engine.episode import Episode
from market_env.orders import Order
from market_env.spaces.declaring import Features, RoleSpaces
from market_env.spaces.draft import Draft
from market_env.spaces.parts.jobs import Jobs, jobs_part
from market_env.views.market import View
from scenarios.units import MICROS
from scenarios.vectors import zeros

INFO_KEYS: Final[tuple[str, ...]] = (*KINDS, "own_reward")


class Learners:
    """The seats of one episode that are agents. An agent is its place in `positions`.

    It keeps what it worked out for an observation until the action comes.
    """

    def __init__(self, episode: Episode, positions: list[int], spaces: list[RoleSpaces], reward_scale: float) -> None:
        self.episode = episode
        self.positions = positions
        self.spaces = spaces
        self.reward_scale = reward_scale
        self.per_micro = reward_scale / MICROS
        self.jobs_parts: list[Jobs | None] = [jobs_part(role_spaces) for role_spaces in spaces]
        self.drafts: list[Draft | None] = [None] * len(positions)
        self.job_slots: list[dict[str, int]] = [{} for _ in positions]  # in the tick that was played last
        self.slotted_workflows: list[list[int]] = [[0] * (part.slots if part else 0) for part in self.jobs_parts]
        for position in positions:
            episode.game.seats[position].notes_job_dollars = True

    def __reduce__(self) -> Any:
        return Learners, (self.episode, self.positions, self.spaces, self.reward_scale)

    def draft(self, agent: int) -> Draft:
        """Of this tick, with no orders in it yet."""
        draft = self.drafts[agent]
        if draft is None or draft.has_acted or draft.view.tick != self.episode.game.tick:
            draft = self.drafts[agent] = Draft(self._view(agent))
        return draft

    def _view(self, agent: int) -> View:
        if self.spaces[agent].is_bundled:
            return self.episode.builder.live_view(self.positions[agent], with_announced=True)
        return self.episode.view(self.positions[agent])

    def observe(self, agent: int, features: Features) -> None:
        """Put its observation."""
        self.spaces[agent].observe(features, self.draft(agent))

    def encode(self, agent: int) -> bytes:
        """Its observation, as little-endian float32."""
        features = Features()
        self.observe(agent, features)
        return features.buffer.getvalue()

    def orders(self, batches: list[Any], row: int) -> list[list[Order]]:
        """For one row of each agent's batch: an array of float64 for a Box, a list of lists, or None for no orders."""
        orders: list[list[Order]] = []
        for agent, role_spaces in enumerate(self.spaces):
            if batches[agent] is None:
                orders.append([])
            elif role_spaces.continuous:
                orders.append(role_spaces.decide_vector(self.draft(agent), vec[float](batches[agent][row])))
            else:
                orders.append(role_spaces.decide(self.draft(agent), batches[agent][row]))
        return orders

    def note_slots(self) -> None:
        """Call it before a tick is played, so that `slot_rewards` knows which job was in which slot."""
        for agent, part in enumerate(self.jobs_parts):
            if part is not None:
                draft = self.drafts[agent]
                if draft is None or draft.view.tick != self.episode.game.tick:
                    draft = self.draft(agent)
                self.job_slots[agent] = part.slots_by_name(draft)
                self.slotted_workflows[agent] = part.keys(draft)

    def own_rewards(self, gains: list[int]) -> list[float]:
        """By agent, from every seat's gain in micro-dollars."""
        return [gains[position] * self.per_micro for position in self.positions]

    def info(self, agent: int, gains: list[int]) -> dict[str, float]:
        """Those of INFO_KEYS that are not 0. Call it once after each tick."""
        info = self.episode.itemise(self.positions[agent], self.reward_scale)
        info["own_reward"] = self._reward_without_learning_teams(agent, gains)
        return info

    def _reward_without_learning_teams(self, agent: int, gains: list[int]) -> float:
        position = self.positions[agent]
        own_reward = gains[position] * self.per_micro
        for team in self.episode.game.seats[position].teams:
            if team.index in self.positions:
                own_reward -= gains[team.index] * self.per_micro
        return own_reward

    def job_rewards(self, agent: int) -> dict[str, float]:
        """By job, its share of the agent's last reward."""
        shares: dict[str, float] = {}
        for job, _, earned, paid in self.episode.game.seats[self.positions[agent]].job_dollars:
            shares[job] = shares.get(job, 0.0) + (earned - paid) * self.per_micro
        return shares

    def slot_rewards(self, agent: int) -> bytes:
        """Those shares by slot, as little-endian float32."""
        buffer = BytesWriter()
        self.write_slot_rewards(agent, True, buffer)
        return buffer.getvalue()

    def write_slot_rewards(self, agent: int, has_played: bool, buffer: BytesWriter) -> None:
        """Zeros unless a tick has just been played, and nothing for spaces that have no slots for jobs."""
        part = self.jobs_parts[agent]
        if part is None:
            return
        shares = zeros(part.slots)
        if has_played:
            for job, _, earned, paid in self.episode.game.seats[self.positions[agent]].job_dollars:
                slot = self.job_slots[agent].get(job)
                if slot is not None:
                    shares[slot] += (earned - paid) * self.per_micro
        for share in shares:
            write_f32_le(buffer, share)

    def write_info(self, agent: int, gains: list[int] | None, buffer: BytesWriter) -> None:
        """Its `info` in the order of INFO_KEYS, as little-endian float64. Without gains, it is all zeros."""
        if gains is None:
            for dollars in zeros(len(INFO_KEYS)):
                write_f64_le(buffer, dollars)
            return
        for dollars in self.episode.changes_by_kind(self.positions[agent], self.reward_scale):
            write_f64_le(buffer, dollars)
        write_f64_le(buffer, self._reward_without_learning_teams(agent, gains))
