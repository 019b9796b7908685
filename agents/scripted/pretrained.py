import copy
from functools import cache
from pathlib import Path

from agents.policies.policy import Policy
from market_env.orders import Order
from market_env.views.market import View

HERE = Path(__file__).parent
BY_GAME = ("one_lab", "nine_labs", "two_brokers", "company")


@cache
def _policy(name: str) -> Policy:
    return Policy.load(HERE / f"{name}.safetensors")


def _name_for(view: View) -> str:
    game, spaces = view.rules.scenario, view.rules.spaces
    if game in BY_GAME and view.role in _policy(f"pretrained_{game}").roles:
        return f"pretrained_{game}"
    if spaces.startswith(("full", "compact")):
        return f"pretrained_full_{view.role}"
    return "pretrained" if view.role == "tenant" and spaces != "open" else "pretrained_open"


class Pretrained:
    """Networks trained with PPO: one for each role of open_market, and one for each game that has no closed form.

    Any other scenario gets networks that were trained on its spaces. See the benchmarks for how they do.
    """

    roles = ("tenant", "broker", "finops", "operator")
    policy: Policy | None = None

    def act(self, view: View) -> list[Order]:
        self.policy = self.policy or copy.copy(_policy(_name_for(view)))
        return self.policy.act(view)

    def notes(self, view: View) -> dict[str, float | str]:
        """Its action and its value estimate."""
        return self.policy.notes(view) if self.policy else {}
