"""The inner loops of playing many episodes in step. They are apart from `agents.vector_env` so as to be compiled."""

from market_env.orders import Order
from market_env.spaces.declaring import Features, RoleSpaces
from market_env.spaces.dials import DialSpaces, Panel, Scene
from market_env.views.market import View


class SeatBatch:
    """One seat in each of many episodes. It keeps what it worked out for an observation until the action comes."""

    def __init__(self, role_spaces: RoleSpaces) -> None:
        self.role_spaces = role_spaces
        self.views: list[View] = []
        self.scenes: list[Scene] = []

    def observe(self, views: list[View]) -> bytes:
        """Every episode's observation, one after another, as little-endian float32."""
        role_spaces = self.role_spaces
        features = Features()
        self.views = views
        if isinstance(role_spaces, DialSpaces):
            self.scenes = [Scene(view) for view in self.views]
            for scene in self.scenes:
                role_spaces.observe(features, scene)
        else:
            for view in self.views:
                role_spaces.encoder(features, view)
        return features.buffer.getvalue()

    def keys(self, panel: Panel) -> list[list[int]]:
        """By episode and slot, whose share of the reward is that slot's."""
        role_spaces = self.role_spaces
        assert isinstance(role_spaces, DialSpaces)
        return [role_spaces.keys(scene, panel) for scene in self.scenes]

    def orders_of_turns(self, actions: list[list[float]]) -> list[list[Order]]:
        """By episode, for continuous actions. Call it once after each `observe`."""
        role_spaces = self.role_spaces
        assert isinstance(role_spaces, DialSpaces)
        return [role_spaces.decide(scene, turns) for scene, turns in zip(self.scenes, actions)]

    def orders_of_choices(self, actions: list[list[int]]) -> list[list[Order]]:
        """By episode, for discrete actions."""
        return [self.role_spaces.decode(view, action) for view, action in zip(self.views, actions)]
