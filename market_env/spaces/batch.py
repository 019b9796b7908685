"""The inner loops of playing many episodes in step. They are apart from `agents.vector_env` so as to be compiled."""

from market_env.orders import Order
from market_env.spaces.declaring import Features, RoleSpaces
from market_env.spaces.draft import Draft
from market_env.views.market import View


class SeatBatch:
    """One seat in each of many episodes. It keeps what it worked out for an observation until the action comes."""

    def __init__(self, role_spaces: RoleSpaces) -> None:
        self.role_spaces = role_spaces
        self.drafts: list[Draft] = []

    def observe(self, views: list[View]) -> bytes:
        """Every episode's observation, one after another, as little-endian float32."""
        features = Features()
        self.drafts = [Draft(view) for view in views]
        for draft in self.drafts:
            self.role_spaces.observe(features, draft)
        return features.buffer.getvalue()

    def orders_of_values(self, actions: list[list[float]]) -> list[list[Order]]:
        """By episode, for continuous actions. Call it once after each `observe`."""
        return [self.role_spaces.decide_values(draft, values) for draft, values in zip(self.drafts, actions)]

    def orders_of_choices(self, actions: list[list[int]]) -> list[list[Order]]:
        """Likewise, for discrete actions."""
        return [self.role_spaces.decide(draft, positions) for draft, positions in zip(self.drafts, actions)]
