"""`agents.ppo_config`: RLlib's PPO, set up for a game or any other scenario."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agents.environments import Rivals, parallel_env, population
from agents.learning.ray_start import require_train_extra
from agents.learning.settings import PpoSettings
from agents.policies.network import check_start
from agents.workers import Registered
from market_env.environments import Scenarios, listed_scenarios
from market_env.spaces.declaring import Spaces
from market_env.spaces.state import state_size
from scenarios.errors import InputError
from scenarios.loading import load
from scenarios.schema.scenario import role_of

if TYPE_CHECKING:
    from agents.learning.algorithm import MarketPPOConfig


def _by_role(seat: str, *_: Any, **__: Any) -> str:
    return role_of(seat)


def _by_seat(seat: str, *_: Any, **__: Any) -> str:
    return seat


def ppo_config(
    scenario: Scenarios,
    learners: Sequence[str] | None = None,
    rivals: Rivals | None = None,
    *,
    spaces: str | Spaces | None = None,
    per_seat: bool = False,
    memory: bool = False,
    central_critic: bool = False,
    module: str | Path | type | None = None,
    settings: PpoSettings | None = None,
    overrides: Mapping[str, Any] | None = None,
    **options: Any,
) -> "MarketPPOConfig":
    """A `PPOConfig` with the environment, the policies, the network and tuned settings.

    Change it, build it and tune it as RLlib's manual says. The algorithm's `policy()` is a strategy.

    Args:
        scenario: A game, a bundled name, a YAML file or a Scenario, or a list of them to train on in turn.
        learners: Their seats; by default the scenario's.
        rivals: As in `agents.env`.
        spaces: By default the scenario's.
        per_seat: A policy for each seat, named after it. Otherwise there is one for each role, such as "tenant".
        memory: A recurrent network.
        central_critic: The critic also sees the global state.
        module: Your own `TorchRLModule`, or a .py file that has one, in place of `SlotModule`.
        settings: Those that are set in it take the place of the tuned ones.
        overrides: Changes to the scenario's fields, such as {"market.reserve": 2}.
        **options: More of `agents.env`'s, such as `reward`.

    Returns:
        The config. It samples in the caller's process until you give it env runners.

    Raises:
        InputError: For a bad scenario or seat, or options that do not go together.
    """
    require_train_extra()
    from ray.rllib.core.rl_module.rl_module import RLModuleSpec

    from agents.learning.algorithm import MarketEnv, MarketPPOConfig
    from agents.learning.own_module import OwnModule

    scenarios = [load(given, overrides) for given in listed_scenarios(scenario)]
    populations = {seat: [own.portable() for own in population(given)] for seat, given in (rivals or {}).items()}
    env = parallel_env(scenarios, learners, populations, spaces=spaces, **options)
    seats, roles = env.possible_agents, sorted({role_of(seat) for seat in env.possible_agents})
    has_dials = all(env.spaces.of(role).continuous for role in roles)
    ppo = (settings or PpoSettings()).tuned_for(env.spaces, roles)
    if (memory or central_critic) and (module or not has_dials):
        raise InputError("memory and a central critic need the bundled network, on spaces of dials such as full")
    if memory and len({world.ticks for world in scenarios}) > 1:
        raise InputError("a policy with memory trains on scenarios of the same length")
    if (ppo.start or ppo.hold) and (module or has_dials):
        raise InputError("start and hold need the bundled network, on discrete spaces such as open or full_discrete")
    check_start(ppo.start, ppo.hold, [env.spaces.of(role) for role in roles])

    network = {"spaces": env.spaces, "first_std": ppo.first_std, "start": ppo.start, "hold": ppo.hold, "memory": memory}
    network["state_fields"] = central_critic * max(state_size(len(own.pools), len(own.seats)) for own in scenarios)
    environment = {"scenario": scenarios, "learners": seats, "rivals": populations, "spaces": env.spaces} | options
    config = MarketPPOConfig()
    config.environment(MarketEnv, env_config=environment | {"registered": Registered.here()})
    config.multi_agent(policies=seats if per_seat else roles, policy_mapping_fn=_by_seat if per_seat else _by_role)
    config.rl_module(model_config=network)
    if isinstance(module, str | Path):
        module = OwnModule.read(Path(module)).checked_class(roles, env.spaces)
    if module is not None:
        config.rl_module(rl_module_spec=RLModuleSpec(module))
    return config.training(**ppo.for_rllib(), practice=not per_seat)
