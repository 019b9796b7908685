from functools import cache
from pathlib import Path

from agents.policies.policy import Policy
from market_env.orders import Order
from market_env.views.market import View


@cache
def _policy(name: str) -> Policy:
    return Policy.load(Path(__file__).with_name(f"{name}.safetensors"))


class Pretrained:
    """Networks trained with PPO: one for each role of open_market, and one for tenant_0 of baseline.

    A tenant takes the second unless the scenario has the `open` spaces. See the benchmarks for how they do.
    """

    def act(self, view: View) -> list[Order]:
        flat = view.role == "tenant" and view.rules.spaces != "open"
        return _policy("pretrained" if flat else "pretrained_open").act(view)
