from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import blocks, finops, shaded
from market_env.bidding.outlook import Outlook
from market_env.bidding.supply import Appetite
from market_env.orders import Order
from market_env.views.market import View
from market_env.views.roles import FinOpsView


@dataclass
class Treasurer:
    """Runs an organisation's money: makes or buys its traffic, deals in blocks, and feeds its teams' allowances.

    threshold: the GPU price, over the break-even one, below which it self-hosts. headroom: that capacity over load.
    margin, slow_margin, patience, restraint: as in `merchant`, but its teams gain from a lower price.
    release: a team's allowance, over the part of its first one that is due for the time left.
    floor: the share of its first allowance that a team has on top of that.
    favour: how far allowance leans to the team that has delivered more for each dollar.
    focus: how far it leans to the team that began with most. Cheap work can cost more than it earns, by raising prices.
    keep: the share of the remaining budget that it never gives to the teams.
    """

    roles = ("finops",)
    threshold: float = tunable(1.3, 0.5, 4.0)
    headroom: float = tunable(1.15, 1.05, 2.0)
    margin: float = tunable(1.1, 0.5, 2.0)
    slow_margin: float = tunable(1.1, 0.5, 2.0)
    patience: float = tunable(0.02, -0.02, 0.1)
    restraint: float = tunable(0.8, 0.0, 2.0)
    release: float = tunable(0.9, 0.2, 2.0)
    floor: float = tunable(0.15, 0.0, 0.6)
    favour: float = tunable(0.3, -0.5, 1.5)
    focus: float = tunable(0.0, 0.0, 12.0)
    keep: float = tunable(0.15, 0.02, 0.5)

    def act(self, view: View) -> list[Order]:
        books = view.finops
        assert books is not None
        outlook = Outlook(view)
        kept = self.keep * books.remaining
        allowances = finops.top_up_allowances(view, books, self._allowances(view, books), kept)
        orders = (
            allowances
            + finops.cut_idle_seats(books)
            + finops.make_or_buy(outlook, books, self.threshold, self.headroom)
        )
        if view.forwards is not None:
            orders += blocks.guard_swaps(outlook) + self._buy_blocks(view, books, outlook, kept)
        return shaded(view, finops.bidding_at_most(view, orders, finops.left_after(view, books, orders)))

    def _buy_blocks(self, view: View, books: FinOpsView, outlook: Outlook, kept: float) -> list[Order]:
        if view.tick == 0 and any(seat.role == "broker" for seat in view.seats):
            return []  # the brokers book their day now, and buying blind beside them would flood the market
        margins = [self.margin] + [self.slow_margin] * (len(view.pools) - 1)
        appetite = Appetite(margins, self.patience, self.restraint, finops.teams_gpus(view, books))
        return blocks.buy_best_blocks(outlook, appetite, view.budget - kept)

    def _allowances(self, view: View, books: FinOpsView) -> list[float]:
        """Teams that hold a whole day's money bid it away against each other, so each gets only what is due."""
        due = self.release * view.ticks_left / view.rules.ticks + self.floor
        returns = [finops.return_on_allowance(team) for team in books.teams]
        mean_return = sum(returns) / max(len(returns), 1)
        largest = max([1.0, *(team.first_allowance for team in books.teams)])
        allowances = []
        for team, team_return in zip(books.teams, returns):
            lean = (team_return / mean_return) ** self.favour * (team.first_allowance / largest) ** self.focus
            allowances.append(due * team.first_allowance * lean)
        return allowances

    def notes(self, view: View) -> dict[str, float]:
        """Recorded beside its orders."""
        assert view.finops is not None
        allowances = {f"allowance of {team.name}": team.allowance for team in view.finops.teams}
        return {"break-even GPU price": finops.break_even_price(view, view.finops, self.headroom), **allowances}
