"""Any strategy's play as a Minari dataset, for offline learning."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from agents.analysis.evaluation import usual_seat
from agents.catalogue import StrategyLike, recipe
from agents.match import Match
from market_env.spaces.dials import DialSpaces
from market_env.spaces.gym import action_space, as_array, observation_space
from market_env.spaces.roles import FULL
from scenarios.errors import InputError
from scenarios.loading import ScenarioLike, load
from scenarios.schema.scenario import role_of


def write_dataset(
    strategy: StrategyLike,
    dataset_id: str,
    scenario: ScenarioLike = "open_market",
    seat: str | None = None,
    seeds: Iterable[int] = range(100),
) -> Any:
    """Write the dataset, such as `gpu-market/planner-v0`, where Minari keeps them, and return it.

    The strategy's orders become the nearest action of the `full` spaces, and that action is what is played. So each
    episode repeats exactly in the environment from its seed. Raises InputError if the id is taken.
    """
    try:
        import minari
        from minari.data_collector import EpisodeBuffer
    except ImportError:
        raise InputError('datasets need Minari: pip install "gpu-market[datasets]"') from None

    loaded = load(scenario)
    player = recipe(strategy)
    seat = seat or usual_seat(loaded, player.roles)
    role_spaces = FULL.of(role_of(seat))
    assert isinstance(role_spaces, DialSpaces)
    episodes = []
    for seed in seeds:
        match = Match(loaded, seed, {seat: player}, record=False)
        observations = [as_array(role_spaces.encode(match.view(seat)))]
        actions = []
        rewards = []
        while not match.done:
            view = match.view(seat)
            actions.append(np.nan_to_num(np.array(role_spaces.imitate(view, match.orders(seat)), np.float32)))
            dollars = match.step({seat: role_spaces.decode_turns(view, actions[-1].tolist())})[seat]
            rewards.append(dollars * loaded.reward_scale)
            observations.append(as_array(role_spaces.encode(match.view(seat))))
        ended = [False] * (len(rewards) - 1) + [True]
        episodes.append(
            EpisodeBuffer(
                seed=seed,
                observations=np.stack(observations),
                actions=np.stack(actions),
                rewards=rewards,
                terminations=ended,
                truncations=[False] * len(rewards),
            )
        )
    try:
        return minari.create_dataset_from_buffers(
            dataset_id,
            episodes,
            observation_space=observation_space(role_of(seat), FULL),
            action_space=action_space(role_of(seat), FULL),
            algorithm_name=player.name,
            description=f"{player.name} as {seat} of {loaded.name}, on the full spaces",
        )
    except ValueError as error:
        raise InputError(f"{dataset_id}: {error}") from None
