from market_env.orders import Order
from market_env.spaces.declaring import Spaces
from market_env.spaces.roles import OPEN, SPACES, spaces_named
from market_env.views.market import View
from scenarios.errors import InputError, unknown


def constant_spaces(name: str) -> Spaces:
    """Whose fixed actions are tried. One of the `open` spaces is a small plan, so it does better than fixed dials."""
    return OPEN if name.startswith("full") else spaces_named(name)


class BestConstant:
    """The best fixed action that `tune` found, in any role.

    Parameters are the action's heads, each the position of a choice.
    """

    def __init__(self, **choices: float) -> None:
        self.choices = choices
        self.action: list[int] = []

    def act(self, view: View) -> list[Order]:
        role_spaces = constant_spaces(view.rules.spaces).of(view.role)
        if not self.action:
            roles = [
                role_spaces,
                *(spaces.by_role[view.role] for spaces in SPACES.values() if view.role in spaces.by_role),
            ]
            known = [head.name for role in roles for head in role.heads]  # it may have been tuned on other spaces
            for name in self.choices:
                if name not in known:
                    raise InputError(f"best_constant: {unknown('head', name, known)}")
            self.action = [int(self.choices.get(head.name, head.default)) for head in role_spaces.heads]
        return role_spaces.decode(view, self.action)
