from functools import cache
from pathlib import Path

from agents.learning.policy import Policy
from market_env.orders import Order
from market_env.views.market import View


@cache
def _policy() -> Policy:
    return Policy.load(Path(__file__).with_suffix(".safetensors"))


class Pretrained:
    """A network trained with PPO as tenant_0 of baseline. It has no parameters.

    Made by `gpu-market train baseline --learn tenant_0 --minutes 30 --workers 1 --seed 1 --out DIR`.
    """

    roles = ("tenant",)

    def act(self, view: View) -> list[Order]:
        return _policy().act(view)
