"""Whose dollars an agent's reward is. Scores, tables and infos stay each seat's own, whichever is chosen."""

from collections.abc import Callable, Mapping, Sequence
from typing import get_args

from market_env.engine.game import Game
from scenarios.errors import InputError, unknown
from scenarios.schema.scenario import Reward
from scenarios.units import MICROS

RewardFunction = Callable[[Mapping[str, float], str], float]
RewardLike = str | RewardFunction


def check_reward(reward: RewardLike) -> RewardLike:
    """Raises InputError unless it is a known name or a function."""
    if not callable(reward) and reward not in get_args(Reward):
        raise InputError(unknown("reward", reward, get_args(Reward)))
    return reward


def shared_dollars(reward: RewardLike, game: Game, gains: list[int], agents: Sequence[str]) -> list[float]:
    """By agent, from every seat's gain in the last tick, in micro-dollars. It is not for `own`."""
    if reward == "team":
        return [_team_gain(game, gains, agents, agent) / MICROS for agent in agents]
    welfare = game.welfare_gain / MICROS
    if not callable(reward):
        return [welfare] * len(agents)
    dollars = {seat.name: gain / MICROS for seat, gain in zip(game.seats, gains)} | {"welfare": welfare}
    return [float(reward(dollars, agent)) for agent in agents]


def _team_gain(game: Game, gains: list[int], agents: Sequence[str], agent: str) -> int:
    """An organisation's gain is its owner's. A seat outside any is in a team with the other such agents of its role."""
    seat = game.by_name[agent]
    if game.seats[seat.organisation].teams:
        return gains[seat.organisation]
    seats = [game.by_name[other] for other in agents]
    alone = [other for other in seats if not game.seats[other.organisation].teams]
    return sum(gains[other.index] for other in alone if other.role == seat.role)
