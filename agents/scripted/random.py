from random import Random

from market_env.orders import Order
from market_env.spaces.roles import spaces_named
from market_env.views.market import View


class RandomActions:
    """Draws a learner's action uniformly in every tick, in any role."""

    def __init__(self, seed: int = 0) -> None:
        self.draw = Random(seed).random

    def act(self, view: View) -> list[Order]:
        role_spaces = spaces_named(view.rules.spaces).of(view.role)
        return role_spaces.decode(view, [int(self.draw() * size) for size in role_spaces.sizes])
