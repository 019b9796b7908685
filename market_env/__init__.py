"""The rules of the market, and its PettingZoo environments."""

import pettingzoo

from market_env import orders
from market_env.clearing.registry import register_mechanism
from market_env.core._read_only import allow_writes_only_in, make_read_only
from market_env.core.frozen import Frozen, from_json
from market_env.engine import game
from market_env.environments import MarketEnv as env
from market_env.environments import ParallelMarketEnv as parallel_env
from market_env.market.auction import Award, Mechanism, Step, Supply
from market_env.records.result import Result
from market_env.spaces.assembling import Part, from_parts
from market_env.spaces.declaring import Features, Head, RoleSpaces, Spaces
from market_env.spaces.gym import observation_fields
from market_env.spaces.layout import action_mask
from market_env.spaces.roles import FLAT, FULL, register_spaces
from market_env.views.live import LiveJob
from market_env.views.market import View

__all__ = [
    "FLAT",
    "FULL",
    "Award",
    "Features",
    "Head",
    "Mechanism",
    "Part",
    "Result",
    "RoleSpaces",
    "Spaces",
    "Step",
    "Supply",
    "View",
    "action_mask",
    "compiled",
    "env",
    "from_json",
    "from_parts",
    "observation_fields",
    "orders",
    "parallel_env",
    "register_mechanism",
    "register_spaces",
]

compiled = not str(game.__file__).endswith(".py")

if not compiled:
    make_read_only(Frozen)
allow_writes_only_in(LiveJob)

# Only today's rules are here, so PettingZoo refuses an older id and names this one.
pettingzoo.register("aec", f"gpu_market-v{game.ENV_VERSION}", entry_point="market_env:env")
pettingzoo.register("parallel", f"gpu_market-v{game.ENV_VERSION}", entry_point="market_env:parallel_env")
