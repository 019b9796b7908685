import pytest

from market_env.orders import bid_for_capacity, migrate_load, set_placement

OPERATOR = "operator_0"


@pytest.fixture
def scattered(match, job):
    """The jobs in `sizes` have run for an hour, largest first, and fillers have ended. `later` arrive now."""

    def scattered(sizes, later, nodes=2):
        jobs = [job(name, gpus, 1 if "filler" in name else 5) for name, gpus in sizes.items()]
        jobs += [job(name, gpus, 1, arrival_s=3600) for name, gpus in later.items()]
        seats = {"tenant_0": {"budget": 1000}, OPERATOR: {"budget": 1000, "strategy": "noop"}}
        game = match(jobs=jobs, seats=seats, **{"nodes.0.count": nodes, "job_rules.restart_s": 600})
        return step(game, set_placement("best_fit"))

    return scattered


def step(game, *operator_orders):
    jobs = game.view("tenant_0").jobs
    game.step({"tenant_0": [bid_for_capacity(job.gpus, 5, job=job.name) for job in jobs], OPERATOR: operator_orders})
    return game


def nodes_of(game):
    placed = game.result().placements
    return placed[placed.to_s > 3600].groupby("job").node.agg(lambda nodes: sorted(set(nodes))).to_dict()


def migrated(game):
    return sorted(event.split()[0] for event in game.view("tenant_0").events if "migrated" in event)


def test_compact_moves_no_more_jobs_than_it_must_and_the_smallest_first(scattered):
    # Node 0 holds 6 GPUs, and node 1 holds 1 + 2. A gang of 6 needs one more on node 1.
    game = scattered({"six": 6, "filler": 5, "small_filler": 2, "two": 2, "one": 1}, {"gang": 6})
    step(game, set_placement("compact"))
    assert nodes_of(game) == {"six": [0], "one": [0], "two": [1], "gang": [1]}
    assert migrated(game) == ["one"]


def test_compact_moves_nothing_if_that_would_not_make_room(scattered):
    # Moving `one` frees only five GPUs on its node, and `three` fits nowhere else.
    game = scattered({"filler": 4, "one": 1, "three": 3, "six": 6}, {"gang": 6})
    step(game, set_placement("compact"))
    assert nodes_of(game) == {"six": [0], "one": [1], "three": [1]}
    assert migrated(game) == []


def test_a_job_moves_once_in_a_tick_and_never_back_to_the_node_that_it_leaves(scattered):
    game = step(scattered({"only": 2}, {}), migrate_load(0), migrate_load(1))
    assert (nodes_of(game), migrated(game)) == ({"only": [1]}, ["only"])
    assert game.view("tenant_0").jobs[0].remaining_s == pytest.approx(3 * 3600 + 600)


def test_a_job_with_nowhere_to_go_stays_and_pays_nothing(scattered):
    game = step(scattered({"left": 5, "right": 5}, {}), migrate_load(0))
    assert (nodes_of(game), migrated(game)) == ({"left": [0], "right": [1]}, [])
    assert [job.remaining_s for job in game.view("tenant_0").jobs] == pytest.approx([3 * 3600] * 2)
