"""How Fair Tree counts use and ranks users, apart from any queue."""

import math

import pytest

from market_env.schedulers.fair_tree import FairTree
from scenarios.schema.site import Site


def factors(associations, used):
    tree = FairTree(Site(associations=associations, half_life_s=0))
    for (account, user), milli in used.items():
        tree.change(tree.user(account, user), milli, 0.0)
    tree.update(1.0)
    return {user: round(member.factor * len(tree.users)) for (_, user, _), member in tree.users.items()}


def test_fair_tree_ranks_every_user_of_a_better_account_above_all_of_a_worse_one():
    # Account a has 3/4 of the shares and 1/2 of the use. Its heavy user still outranks b's idle one.
    used = {("a", "heavy"): 90, ("a", "light"): 10, ("b", "busy"): 100, ("b", "idle"): 0}
    assert factors([{"account": "a", "shares": 3}], used) == {"light": 4, "heavy": 3, "idle": 2, "busy": 1}


def test_fair_trees_use_is_the_integral_of_what_ran_halving_with_each_half_life():
    tree = FairTree(Site(half_life_s=100))
    user = tree.user("a", "ada")
    tree.change(user, 1000, 0.0)
    tree.change(user, -1000, 100.0)
    tree.update(300.0)
    after_running = 1000 * 100 / math.log(2) * (1 - 1 / 2)
    assert user.usage == pytest.approx(after_running / 4)


def test_a_users_use_is_kept_apart_only_in_a_partition_that_has_an_association_of_its_own():
    tree = FairTree(Site(associations=[{"account": "a", "user": "ada", "partition": "large"}]))
    assert tree.user("a", "ada", "small") is tree.user("a", "ada", "debug")
    assert tree.user("a", "ada", "small") is not tree.user("a", "ada", "large")


def test_fair_trees_three_kinds_of_tie():
    assert factors([], {("a", "x"): 5, ("a", "y"): 5, ("a", "z"): 9}) == {"x": 3, "y": 3, "z": 1}
    assert factors([], {("root", "u"): 10, ("a", "x"): 2, ("a", "y"): 8}) == {"u": 3, "x": 3, "y": 1}
    assert factors([], {("a", "p"): 1, ("a", "s"): 9, ("b", "q"): 4, ("b", "r"): 6}) == {"p": 4, "q": 3, "r": 2, "s": 1}


def test_fair_trees_level_is_the_share_over_the_share_of_use():
    used = {("a", "x"): 70, ("b", "y"): 30}  # 0.75 / 0.7 is above 0.25 / 0.3
    assert factors([{"account": "a", "shares": 3}], used) == {"x": 2, "y": 1}


def test_a_user_with_its_parents_share_comes_first_and_takes_no_share_from_its_siblings():
    users = [{"account": "a", "user": "x", "uses_parents_share": True, "shares": 100}, {"account": "a", "user": "y"}]
    assert factors(users, {("a", "x"): 90, ("a", "y"): 1, ("a", "z"): 2}) == {"x": 3, "y": 2, "z": 1}


def test_a_user_with_no_shares_ranks_below_one_that_has_used_more_than_its_share():
    used = {("a", "heavy"): 10, ("a", "idle"): 0, ("a", "none"): 0}
    assert factors([{"account": "a", "user": "none", "shares": 0}], used) == {"idle": 3, "heavy": 2, "none": 1}
