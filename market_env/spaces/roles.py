"""The bundled spaces, by name."""

from typing import Final

from market_env.spaces.assembling import Part, from_parts
from market_env.spaces.declaring import RoleSpaces, Spaces
from market_env.spaces.parts import books, plans
from market_env.spaces.parts.ahead import Ahead
from market_env.spaces.parts.auction import HouseRent, ListedBid, ReservePrice, SealedBid
from market_env.spaces.parts.blocks import Blocks
from market_env.spaces.parts.clock import Clock
from market_env.spaces.parts.cloud import Cloud, CloudBehindService
from market_env.spaces.parts.dealing import Dealing
from market_env.spaces.parts.desk import Desk
from market_env.spaces.parts.forecasts import Backlog, Forecasts, Weather
from market_env.spaces.parts.hedge import Hedge
from market_env.spaces.parts.job_classes import JobClasses
from market_env.spaces.parts.job_graph import JobGraph
from market_env.spaces.parts.job_slots import JobSlots
from market_env.spaces.parts.jobs import JobEdges, Jobs
from market_env.spaces.parts.market import Market
from market_env.spaces.parts.menu import Menu
from market_env.spaces.parts.node_groups import NodeGroups
from market_env.spaces.parts.nodes import Nodes
from market_env.spaces.parts.organisation import Organisation, OrganisationState
from market_env.spaces.parts.pools import Pools, ResoldLeases
from market_env.spaces.parts.prospects import Prospects
from market_env.spaces.parts.resale import Resale
from market_env.spaces.parts.reserve import Reserve
from market_env.spaces.parts.service import SERVICE_HEADS, Service
from market_env.spaces.parts.service_state import ServiceState
from market_env.spaces.parts.serving import Serving
from market_env.spaces.parts.site import Machines, Site
from market_env.spaces.parts.sublet import Sublet
from market_env.spaces.parts.teams import Teams
from market_env.spaces.parts.term import Term
from market_env.spaces.parts.windows import Windows
from scenarios.errors import InputError, unknown

# Stored policies name these spaces, so their parts stay as they are. A later version adds parts at the end of a list.
_COMMON: Final[list[Part]] = [Clock(), Market()]
_TENANT: Final[list[Part]] = [*_COMMON, ServiceState(), JobClasses(), Term(), Service()]
_OPEN_TENANT: Final[list[Part]] = [
    *_COMMON,
    ServiceState(),
    Ahead(),
    JobClasses(),
    Cloud(),
    Hedge(),
    Sublet(),
    Service(),
]
_OWNER: Final[list[Part]] = [*_COMMON, ServiceState(), OrganisationState(), Organisation(), Term()]

FLAT: Final = Spaces(
    "flat",
    1,
    {
        "tenant": from_parts([*_TENANT, JobSlots()]),
        "broker": from_parts([*_COMMON, Term(), Resale()]),
        "finops": from_parts([*_OWNER, Service()]),
        "operator": from_parts([Clock(), NodeGroups()]),
        "house": from_parts([*_COMMON, HouseRent(False)]),
    },
)
OPEN: Final = Spaces(
    "open",
    1,
    {
        "tenant": from_parts([*_OPEN_TENANT, JobSlots()]),
        "broker": from_parts([*_COMMON, Ahead(), Blocks(), Dealing()]),
        "finops": from_parts([*_OWNER, CloudBehindService(), Service(), Ahead(), Blocks(), Reserve(), Teams()]),
        "operator": from_parts([Clock(), Nodes()]),
        "house": from_parts([*_COMMON, HouseRent(False)]),
    },
)
GRAPH: Final = FLAT.replacing("graph", 1, {"tenant": from_parts([*_TENANT, JobGraph()])})
OPEN_GRAPH: Final = OPEN.replacing("open_graph", 1, {"tenant": from_parts([*_OPEN_TENANT, JobGraph()])})


def _full(name: str, continuous: bool) -> Spaces:
    bidder: list[Part] = [*_COMMON, Prospects()]
    dealing: list[Part] = [Pools(continuous), Windows(continuous), Desk(continuous)]
    jobs = Jobs(continuous)
    serving = Serving(continuous)
    owning: list[Part] = [OrganisationState(), books.Teams(continuous), books.Books(continuous)]
    # Version 2. The network for discrete spaces reads the slots from the end of an observation, so those stay at 1.
    forecasts: list[Part] = [Forecasts(since=2)] if continuous else []
    backlog: list[Part] = [Backlog(since=2)] if continuous else []
    resale: list[Part] = [ResoldLeases(since=2)] if continuous else []
    by_role = {
        "tenant": from_parts([*bidder, ServiceState(), serving, jobs, *dealing, JobEdges(jobs), *forecasts, *backlog]),
        "broker": from_parts([*bidder, *dealing, *forecasts, *resale]),
        "finops": from_parts([*bidder, ServiceState(), *owning, serving, *dealing, *forecasts]),
        "operator": from_parts([Clock(), Site(continuous), Machines(continuous)]),
        "house": from_parts([*_COMMON, HouseRent(continuous)]),
    }
    return Spaces(name, 2 if continuous else 1, by_role)


FULL: Final = _full("full", True)
FULL_DISCRETE: Final = _full("full_discrete", False)


def _compact(name: str, continuous: bool) -> Spaces:
    bidder: list[Part] = [Clock(), Prospects(), Forecasts()]
    three, five = [-0.6, 0.0, 0.6], [-0.8, -0.4, 0.0, 0.4, 0.8]

    def acting(plan: plans.Plan, menu: list[list[float]]) -> Part:
        return plan if continuous else Menu(plan, menu)

    by_role = {
        "tenant": from_parts([*bidder, Backlog(), acting(plans.TenantPlan(), [five, three, three])]),
        "broker": from_parts([*bidder, acting(plans.BrokerPlan(), [three, [0.0, 0.6]])]),
        "finops": from_parts([*bidder, OrganisationState(), acting(plans.OwnerPlan(), [five, three, three])]),
        "operator": from_parts([Clock(), Weather(), acting(plans.OperatorPlan(), [three, three])]),
        "house": from_parts([Clock(), Forecasts(), HouseRent(continuous, alone=True)]),
    }
    return Spaces(name, 1, by_role)


COMPACT: Final = _compact("compact", True)
COMPACT_DISCRETE: Final = _compact("compact_discrete", False)
AUCTION: Final = Spaces("auction", 1, {"tenant": from_parts([SealedBid()]), "house": from_parts([ReservePrice()])})
AUCTION_DISCRETE: Final = Spaces(
    "auction_discrete", 1, {"tenant": from_parts([ListedBid()]), "house": from_parts([HouseRent(False, alone=True)])}
)
BUNDLED: Final = {
    spaces.name: spaces
    for spaces in [
        *(FLAT, OPEN, GRAPH, OPEN_GRAPH, FULL, FULL_DISCRETE),
        *(COMPACT, COMPACT_DISCRETE, AUCTION, AUCTION_DISCRETE),
    ]
}
SPACES: Final[dict[str, Spaces]] = dict(BUNDLED)  # and those that users register


def register_spaces(spaces: Spaces) -> None:
    """Let scenarios and policy files name these spaces, in this process and in its workers.

    Args:
        spaces: Known from now on by their `name`.

    Raises:
        InputError: If other spaces have that name.
    """
    if SPACES.setdefault(spaces.name, spaces) is not spaces:
        raise InputError(f"the name {spaces.name!r} is taken by other spaces")


def spaces_named(given: str | Spaces) -> Spaces:
    """Raises for an unknown name."""
    if isinstance(given, Spaces):
        return given
    if given not in SPACES:
        raise InputError(unknown("spaces", given, SPACES))
    return SPACES[given]


def live_heads(role_spaces: RoleSpaces, serving: bool) -> list[bool]:
    """The heads that can change anything for a seat with, or without, a service."""
    of_a_service = [head.name for head in SERVICE_HEADS]
    return [serving or head.name not in of_a_service for head in role_spaces.heads]
