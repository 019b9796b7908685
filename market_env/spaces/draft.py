"""What the parts of one seat's spaces share in one tick."""

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from market_env.bidding.blocks import has_the_turn
from market_env.bidding.forwards import block_cost
from market_env.bidding.outlook import Outlook
from market_env.bidding.supply import BlockValue, Supply
from market_env.bidding.workflows import JobBid, bids_at_worth
from market_env.orders import Order
from market_env.views.market import JobView, View


@mypyc_attr(acyclic=True)
class Draft:
    """A view, what has been worked out from it, and the orders that the parts have given so far.

    It serves one observation and then one action. What is worked out is done when it is first asked for.
    """

    def __init__(self, view: View) -> None:
        self.view = view
        self.orders: list[Order] = []
        self.has_acted = False
        # What earlier parts leave for later ones. First, bids for each class of job, over its value per GPU-hour.
        self.running_multiple = 1.0
        self.urgent_multiple = 1.0
        self.other_multiple = 1.0
        self.uses_cloud = False  # for jobs, within the next two limits
        self.burst = 0.0
        self.thrift = 0.0
        self.backs_service = False  # with the cloud
        self.service_dollars = 0.0  # the most that the service's bid could cost
        self.hosted_share = 0.0  # of an organisation's traffic
        self.allowances: list[float] = []  # for an owner's teams
        self.allowances_set = False
        self._outlook: Outlook | None = None
        self._bids: list[JobBid] | None = None
        self._blocked: list[JobView] | None = None
        self.job_slots: dict[str, int] | None = None  # by name; `Jobs` works them out
        self._block_costs = vec[float]()
        self._supply: Supply | None = None
        self._block_values: list[BlockValue] = []
        self._has_the_turn: bool | None = None

    @property
    def outlook(self) -> Outlook:
        """The prices that the seat can expect."""
        if self._outlook is None:
            self._outlook = Outlook(self.view)
        return self._outlook

    @property
    def bids(self) -> list[JobBid]:
        """One for each ready job that can still earn something, most valuable first."""
        if self._bids is None:
            self._bids = bids_at_worth(self.view)
        return self._bids

    @property
    def blocked(self) -> list[JobView]:
        """The jobs that wait for a parent."""
        if self._blocked is None:
            self._blocked = [job for job in self.view.jobs if not job.ready]
        return self._blocked

    @property
    def has_the_turn(self) -> bool:
        """Whether the seat picks first among the buyers of blocks."""
        if self._has_the_turn is None:
            self._has_the_turn = self.view.forwards is not None and has_the_turn(self.view)
        return self._has_the_turn

    @property
    def supply(self) -> Supply:
        """The GPUs and the prices of the open windows. There must be a forward book."""
        if self._supply is None:
            assert self.view.forwards is not None
            self._supply = Supply(self.outlook, self.view.forwards)
        return self._supply

    def block_costs(self) -> vec[float]:
        """Dollars for one block, from each open window."""
        book = self.view.forwards
        if book is not None and len(self._block_costs) == 0:
            self._block_costs = vec[float]([block_cost(self.view, book, window) for window in book.windows])
        return self._block_costs

    def block_values(self) -> list[BlockValue]:
        """What one more block would be worth, for each open window. Seats that hold none share the answer."""
        book = self.view.forwards
        if book is not None and not self._block_values:
            memo = self.view.memo() if all(gpus == 0 for gpus in book.positions) else {}
            if "values of first blocks" not in memo:
                memo["values of first blocks"] = self.supply.block_values(self.supply.holdings())
            self._block_values = memo["values of first blocks"]
        return self._block_values
