"""The spot market of the first pool."""

from mypy_extensions import mypyc_attr

from market_env.bidding import mean_price
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Features, flag, log_ratio, reference_price
from market_env.views.market import OfferView, View


def cheapest_offer(view: View) -> OfferView | None:
    """A rival's, in the first pool."""
    best: OfferView | None = None
    for offer in view.offers:
        if (
            offer.seller != view.seat
            and offer.pool == view.pools[0].name
            and (best is None or offer.price < best.price)
        ):
            best = offer
    return best


@mypyc_attr(serializable=True)
class Market(Part):
    """It has no heads. Its first field is named after the part before it, which is `Clock`."""

    def observe(self, features: Features, view: View) -> None:
        """The first pool, rivals' bids and the cheapest offer."""
        pool = view.pools[0]
        reference = reference_price(view)
        recent, total = pool.recent_prices, pool.total_gpus
        hours_left = max(view.ticks_left, 1) * view.tick_hours
        features.put(
            "reach",
            "Log share of the pool that it could rent to the end",
            log_ratio(min(view.budget / (hours_left * reference), total), total / 4.0),
        )
        features.enter("market")
        features.put("priced", "1 if the mechanism has prices", flag(view.rules.priced))
        features.put(
            "price", "Log last spot price of the first pool, over its term reserve", log_ratio(pool.price, reference)
        )
        features.put(
            "price_before",
            "Likewise a tick earlier",
            log_ratio(recent[-2] if len(recent) > 1 else pool.price, reference),
        )
        features.put("price_mean", "Likewise for the mean of 8 ticks", log_ratio(mean_price(pool), reference))
        features.put("reserve", "Likewise for the spot reserve", log_ratio(pool.reserve, reference))
        features.put("free", "Share of the pool that is healthy and not leased", pool.free_gpus / total)
        features.put("term_on_sale", "GPUs on term sale, in quarters of the pool", 4.0 * pool.term_gpus / total)
        features.put("owned", "GPUs held under term leases, in quarters of the pool", 4.0 * pool.owned_gpus / total)
        features.put("idle", "GPUs held and unused, in quarters of the pool", 4.0 * pool.idle_gpus / total)
        ticks_left = 0
        for lease in view.leases:
            ticks_left = max(ticks_left, 0 if lease.sold else lease.ticks_left)
        features.put(
            "lease_left", "Longest lease held, over the longest allowed", ticks_left / view.rules.term_max_ticks
        )
        gpus = 0.0
        spend = 0.0
        aggressive = 0.0
        for rival in view.seats:
            if rival.name != view.seat:
                gpus += rival.last_bid_gpus
                spend += rival.last_bid_gpus * rival.last_bid_price
                aggressive += rival.last_bid_gpus if rival.behaviour == "aggressive" else 0.0
        features.put("rival_demand", "GPUs that rivals last bid for, over the pool", gpus / total)
        features.put(
            "rival_price",
            "Log of their mean price, over the term reserve",
            log_ratio(spend / gpus, reference) if gpus else 0.0,
        )
        features.put("rival_aggressive", "The part bid by aggressive rivals, over the pool", aggressive / total)
        offer = cheapest_offer(view)
        features.put(
            "offer_gpus",
            "GPUs in the cheapest offer, in quarters of the pool",
            0.0 if offer is None else 4.0 * offer.gpus / total,
        )
        features.put(
            "offer_price",
            "Log of its price, over the term reserve",
            0.0 if offer is None else log_ratio(offer.price, reference),
        )
