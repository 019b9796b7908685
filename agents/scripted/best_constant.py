from market_env.orders import Order
from market_env.spaces.roles import spaces_named
from market_env.views.market import View
from scenarios.errors import InputError, unknown


class BestConstant:
    """The best fixed action that `tune` found, in any role.

    Parameters are the action's heads, each the position of a choice.
    """

    def __init__(self, **choices: float) -> None:
        self.choices = choices
        self.action: list[int] = []

    def act(self, view: View) -> list[Order]:
        own = spaces_named(view.rules.spaces).of(view.role)
        if not self.action:
            defaults = {head.name: head.default for head in own.heads}
            for name in self.choices.keys() - defaults:
                raise InputError(f"best_constant: {unknown('head', name, defaults)}")
            self.action = [int(self.choices.get(name, default)) for name, default in defaults.items()]
        return own.decode(view, self.action)
