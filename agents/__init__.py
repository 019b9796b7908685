"""Who plays, and what sets them playing."""

import gymnasium
import lazy_loader
import pettingzoo

from agents.games import GAME_VERSION, GAMES

# The public names are those in __init__.pyi. Each is imported on first use, so that `gpu-market --help` is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

for _game in GAMES:
    _id = f"gpu_market/{_game}-v{GAME_VERSION}"
    pettingzoo.register("aec", _id, entry_point="agents.environments:env", kwargs={"scenario": _game})
    pettingzoo.register("parallel", _id, entry_point="agents.environments:parallel_env", kwargs={"scenario": _game})

gymnasium.register(
    f"gpu_market/one_lab-v{GAME_VERSION}",
    "agents.learning.single_seat:SingleSeatEnv",
    vector_entry_point="agents.learning.single_seat:SingleSeatVector",
    kwargs={"scenario": "one_lab"},
)
