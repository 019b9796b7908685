"""Any strategy's play as a Minari dataset, for offline learning."""

from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np

from agents.analysis.evaluation import usual_seat
from agents.catalogue import StrategyLike, recipe
from agents.learning.single_seat import ID
from agents.match import Match
from market_env.spaces.dials import nearest_values
from market_env.spaces.gym import as_array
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
    """Write a strategy's play as a Minari dataset, for offline reinforcement learning.

    Its orders become the nearest action of the `full` spaces, and that action is what is played. So each episode
    repeats exactly in the environment from its seed.

    Args:
        strategy: A bundled name, a .py or policy file, a class or an object.
        dataset_id: Such as `gpu-market/planner-v0`.
        scenario: A bundled name, a YAML file or a Scenario.
        seat: By default the first of a role that it plays.
        seeds: One episode each.

    Returns:
        The `MinariDataset`. Rewards are dollars times the scenario's `reward_scale`.

    Raises:
        InputError: Before anything is played, if the id is taken or is not of that form.
    """
    try:
        import minari
        from minari.data_collector import EpisodeBuffer
    except ImportError:
        raise InputError('datasets need Minari: pip install "gpu-market[datasets]"') from None

    loaded = load(scenario)
    _check_id(dataset_id)
    if loaded.own_mechanism is not None:
        raise InputError("a dataset names its environment, so it cannot be played under a mechanism of your own")
    player = recipe(strategy)
    seat = seat or usual_seat(loaded, player.roles)
    role_spaces = FULL.of(role_of(seat))
    # The dataset holds the scenario itself, so that it needs no file of the user's to give its environment back.
    fields = loaded.model_dump(mode="json", exclude_defaults=True)
    env = gymnasium.make(ID, scenario=fields, seat=seat, spaces=FULL.name)
    episodes = []
    for seed in seeds:
        match = Match(loaded, seed, {seat: player}, record=False)
        observations = [as_array(role_spaces.encode(match.view(seat)))]
        actions = []
        rewards = []
        while not match.done:
            view = match.view(seat)
            actions.append(np.nan_to_num(np.array(nearest_values(role_spaces, view, match.orders(seat)), np.float32)))
            dollars = match.step({seat: role_spaces.decode_values(view, actions[-1].tolist())})[seat]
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
    if not episodes:
        raise InputError("a dataset needs at least one seed")
    try:
        return minari.create_dataset_from_buffers(
            dataset_id,
            episodes,
            env=env,
            eval_env=env,
            algorithm_name=player.name,
            description=f"{player.name} as {seat} of {loaded.name}, on the full spaces",
        )
    except ValueError as error:
        raise InputError(f"{dataset_id}: {error}") from None


def _check_id(dataset_id: str) -> None:
    """Minari makes the folder before it looks at the id, and an empty folder then breaks its list of datasets."""
    from minari.dataset.minari_dataset import parse_dataset_id
    from minari.storage import get_dataset_path

    try:
        parse_dataset_id(dataset_id)
    except (ValueError, TypeError):
        raise InputError(f"{dataset_id!r} is not a dataset's id, such as mine/planner-v0, with its version") from None
    if get_dataset_path(dataset_id).exists():
        raise InputError(f"{dataset_id}: a dataset of that id already exists; choose another version")
