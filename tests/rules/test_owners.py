import pytest

from market_env.orders import bid_for_capacity, rent_cloud, schedule_job, set_allowance

OWNER = "finops_0"


@pytest.fixture
def company(match):
    """An owner with $1,000, and two teams with $150 each. An H100 on demand costs $5 and starts at once."""

    def company(**changes):
        organisation = {"teams": ["tenant_0", "tenant_1"], "weekly_overhead": 0}
        seats = {
            "tenant_0": {"budget": 150},
            "tenant_1": {"budget": 150},
            OWNER: {"budget": 1000, "strategy": "noop", "organisation": organisation},
        }
        cloud = {"prices": {"H100": {"on_demand": 5}}, "startup_s": 0}
        return match(seats=seats, cloud=cloud, **changes)

    return company


def test_use_counts_against_leases_first_and_the_cloud_counts_as_use(company, job):
    game = company(jobs=[job("leased", 3, 1, value=100), job("rented", 2, 1, value=100)])
    game.step({"tenant_0": [bid_for_capacity(4, 2, 2), schedule_job("leased"), rent_cloud("rented")]})
    books = game.view(OWNER).finops
    # Of four leased GPUs three worked, and two more were rented. That cost 8 + 10 dollars, against 25 on demand.
    assert (books.coverage, books.commitment_use, books.effective_savings) == pytest.approx((3 / 5, 3 / 4, 7 / 25))
    game.step()
    books = game.view(OWNER).finops
    assert (books.coverage, books.commitment_use, books.effective_savings) == pytest.approx((3 / 5, 3 / 8, -1 / 25))


def test_spot_use_is_not_covered_and_the_teams_are_counted_together(company, job):
    game = company(jobs=[job("spot", 6, 1, seat="tenant_1")])
    game.step({"tenant_0": bid_for_capacity(2, 2, 2), "tenant_1": bid_for_capacity(6, 3, job="spot")})
    books = game.view(OWNER).finops
    assert (books.coverage, books.commitment_use) == pytest.approx((2 / 6, 1))


def test_an_owner_sees_each_teams_gpus_by_pool_and_its_spending(company, job):
    jobs = [job("fast", 3, 1), job("slow", 2, 2, speedups={"A100": 1})]
    game = company(nodes=[{"gpu": "H100"}, {"gpu": "A100"}], jobs=jobs)
    slow = bid_for_capacity(2, 4, job="slow", pool="A100")
    game.step({"tenant_0": [bid_for_capacity(3, 4, job="fast", pool="H100"), slow]})
    busy, idle = game.view(OWNER).finops.teams
    assert (busy.gpus_by_pool, busy.last_gpus, busy.last_spend, busy.delivered) == ((3, 2), 5, 5, 10)
    assert (idle.gpus_by_pool, idle.last_spend, idle.allowance) == ((0, 0), 0, 150)
    game.step({"tenant_0": slow})
    books = game.view(OWNER).finops
    busy = books.teams[0]
    assert (busy.last_spend, busy.spent, busy.allowance, busy.first_allowance) == (2, 7, 143, 150)
    # Two dollars in the last hour, and ten hours to go.
    assert (books.remaining, books.weekly_burn, books.projected_overrun) == pytest.approx((993, 2 * 168, 27 - 1000))


@pytest.mark.parametrize(("asked", "given"), [(850, 850), (850.01, 150), (0, 0)])
def test_an_owner_can_give_all_that_it_has_left_and_no_more(company, asked, given):
    game = company()
    game.step({OWNER: set_allowance("tenant_0", asked)})
    assert [team.allowance for team in game.view(OWNER).finops.teams] == [given, 150]
