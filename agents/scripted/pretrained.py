from functools import cache
from pathlib import Path

from agents.policies.policy import Policy
from market_env.orders import Order
from market_env.views.market import View


@cache
def _policy(name: str) -> Policy:
    return Policy.load(Path(__file__).with_name(f"{name}.safetensors"))


class Pretrained:
    """Networks trained with PPO, one for each role of open_market. See the benchmarks for how they do.

    A scenario on other spaces gets smaller networks that were trained on those.
    """

    roles = ("tenant", "broker", "finops", "operator")

    def act(self, view: View) -> list[Order]:
        spaces = view.rules.spaces
        if spaces.startswith(("full", "compact")):
            return _policy("pretrained_full").act(view)
        is_flat_tenant = view.role == "tenant" and spaces != "open"
        return _policy("pretrained" if is_flat_tenant else "pretrained_open").act(view)
