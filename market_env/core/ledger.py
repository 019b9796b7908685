"""Double-entry books in whole micro-dollars."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

# Kinds before SPOT are gains and losses that leave a budget alone; the rest are spending.
JOB_VALUE: Final = 0
REQUEST_VALUE: Final = 1
MISS_PENALTY: Final = 2
WORK_FEE: Final = 3
UNDELIVERED: Final = 4
SPOT: Final = 5
TERM: Final = 6
RESALE: Final = 7
INSPECTION: Final = 8
API: Final = 9
SAAS: Final = 10
OVERHEAD: Final = 11
BREACH: Final = 12
CHURN: Final = 13
BANKRUPTCY: Final = 14
ENERGY: Final = 15
UPKEEP: Final = 16
CLOUD: Final = 17
CLOUD_SPOT: Final = 18
KINDS: Final[tuple[str, ...]] = (
    "job_value", "request_value", "miss_penalty", "work_fee", "undelivered", "spot_rent", "term_rent", "resale",
    "inspection", "api", "saas_seats", "overhead", "sla_breach", "churn", "bankruptcy", "energy", "upkeep",
    "cloud_on_demand", "cloud_interruptible",
)  # fmt: skip


@final
@mypyc_attr(serializable=True, acyclic=True)
class Total:
    """A running sum of micro-dollars. In a list, a plain `int` would be a new object after every change."""

    def __init__(self) -> None:
        self.amount = 0


@final
@mypyc_attr(serializable=True)
class Account:
    """One party's balance, in micro-dollars. Only the ledger writes it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.balance = 0
        self.spent = 0  # net of resale
        self.totals = [Total() for _ in KINDS]

    def total(self, kind: i64) -> int:
        """What it has received of one kind, less what it has paid."""
        return self.totals[kind].amount


@final
@mypyc_attr(serializable=True)
class Ledger:
    """`house` owns the cluster. `outside` is customers and suppliers, so what it loses is the welfare."""

    def __init__(self, keep_journal: bool) -> None:
        self.house = Account("house")
        self.outside = Account("outside")
        self.tick = 0
        self.keep_journal = keep_journal
        self.journal: list[tuple[int, str, str, str, int, str, float]] = []

    def post(
        self, payer: Account, payee: Account, kind: i64, amount: int, item: str = "", quantity: float = 0.0
    ) -> None:
        """Move micro-dollars. `item` and `quantity` say what was bought, for the journal."""
        if amount == 0:
            return
        payer.balance -= amount
        payee.balance += amount
        payer.totals[kind].amount -= amount
        payee.totals[kind].amount += amount
        if kind >= SPOT:
            payer.spent += amount
            payee.spent -= amount
        if self.keep_journal:
            self.journal.append((self.tick, payer.name, payee.name, KINDS[kind], amount, item, quantity))
