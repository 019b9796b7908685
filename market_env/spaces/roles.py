"""The bundled spaces, by name."""

from typing import Final

from market_env.spaces import broker, finops, graph, open_finops, open_operator, operator, tenant
from market_env.spaces import open_bidders as bidders
from market_env.spaces.common import SERVICE_HEADS
from market_env.spaces.declaring import SLOTS, RoleSpaces, Spaces
from scenarios.errors import InputError, unknown

FLAT: Final = Spaces(
    "flat",
    1,
    {
        "tenant": RoleSpaces(tenant.encode, tenant.decode, tenant.HEADS, SLOTS, tenant.SLOT_FIELDS),
        "broker": RoleSpaces(broker.encode, broker.decode, broker.HEADS),
        "finops": RoleSpaces(finops.encode, finops.decode, finops.HEADS),
        "operator": RoleSpaces(operator.encode, operator.decode, operator.HEADS, SLOTS, operator.SLOT_FIELDS),
    },
)
OPEN: Final = Spaces(
    "open",
    1,
    {
        "tenant": RoleSpaces(
            bidders.encode_tenant, bidders.decode_tenant, bidders.TENANT_HEADS, SLOTS, tenant.SLOT_FIELDS
        ),
        "broker": RoleSpaces(bidders.encode_broker, bidders.decode_broker, bidders.BROKER_HEADS),
        "finops": RoleSpaces(
            open_finops.encode, open_finops.decode, open_finops.HEADS, open_finops.SLOTS, open_finops.SLOT_FIELDS
        ),
        "operator": RoleSpaces(
            open_operator.encode,
            open_operator.decode,
            open_operator.HEADS,
            open_operator.SLOTS,
            open_operator.SLOT_FIELDS,
        ),
    },
)
GRAPH: Final = FLAT.replacing(
    "graph",
    1,
    {
        "tenant": RoleSpaces(
            encoder=graph.encode,
            decoder=graph.decode,
            heads=graph.HEADS,
            slots=graph.SLOTS,
            slot_fields=graph.SLOT_FIELDS,
            edges=graph.EDGES,
        )
    },
)
SPACES: Final[dict[str, Spaces]] = {spaces.name: spaces for spaces in [FLAT, OPEN, GRAPH]}


def register_spaces(spaces: Spaces) -> None:
    """Let scenarios and policy files in this process name these spaces."""
    if SPACES.setdefault(spaces.name, spaces) is not spaces:
        raise InputError(f"the name {spaces.name!r} is taken by other spaces")


def spaces_named(given: str | Spaces) -> Spaces:
    """Raises for an unknown name."""
    if isinstance(given, Spaces):
        return given
    if given not in SPACES:
        raise InputError(unknown("spaces", given, SPACES))
    return SPACES[given]


def live_heads(own: RoleSpaces, serving: bool) -> list[bool]:
    """The heads that can change anything for a seat with, or without, a service."""
    of_a_service = [head.name for head in SERVICE_HEADS]
    return [serving or head.name not in of_a_service for head in own.heads]
