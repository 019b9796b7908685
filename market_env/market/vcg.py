"""The Vickrey-Clarke-Groves mechanism, on an exact knapsack."""

from market_env.market.auction import Award, Step, Supply, by_price, fill


def vcg(steps: list[Step], supply: Supply) -> list[Award]:
    """The allocation with most value above the reserve. A seat pays the reserve plus the harm it does others."""
    order = by_price(steps)
    filled = _best(steps, order, supply)
    total = _surplus(steps, filled, supply.reserve)
    best_by_size: dict[int, float] = {}
    for index, step in enumerate(steps):
        if filled[index]:
            best_by_size[step.seat] = best_by_size.get(step.seat, 0.0) + filled[index] * (step.price - supply.reserve)
    share_paid: dict[int, float] = {}
    for seat, surplus in best_by_size.items():
        without = _best(steps, [index for index in order if steps[index].seat != seat], supply)
        harm = _surplus(steps, without, supply.reserve) - (total - surplus)
        share_paid[seat] = min(max(harm / surplus, 0.0), 1.0) if surplus > 0.0 else 0.0
    # A seat's payment is spread over its steps in proportion to their surplus, so none pays above its bid.
    return [
        Award(
            index,
            filled[index],
            min(step.price, supply.reserve + (step.price - supply.reserve) * share_paid[step.seat]),
        )
        for index, step in enumerate(steps)
        if filled[index]
    ]


def _surplus(steps: list[Step], filled: list[int], reserve: float) -> float:
    total = 0.0
    for index, step in enumerate(steps):
        total += filled[index] * (step.price - reserve)
    return total


def _best(steps: list[Step], order: list[int], supply: Supply) -> list[int]:
    """The best fill of the steps in `order`, which runs from the highest price down."""
    greedy = fill(steps, order, supply.milli_gpus)
    greedy_surplus = _surplus(steps, greedy, supply.reserve)
    room = supply.milli_gpus
    bound = 0.0
    marginal_price = supply.reserve
    for index in order:
        step = steps[index]
        bound += min(step.milli_gpus, room) * (step.price - supply.reserve)
        if step.milli_gpus > room:
            marginal_price = step.price
            break
        room -= step.milli_gpus
    gap = bound - greedy_surplus
    if gap <= 1e-9 * bound:
        return greedy

    # Against the bound, each step flipped from its side of the marginal price loses something, and all together
    # less than the gap. Of equal gangs, those nearest that price flip first. So only a few need be searched.
    whole = [index for index in order if steps[index].whole]
    above = [index for index in whole if steps[index].price > marginal_price]
    slack = gap * (1.0 + 1e-9)
    doubtful = _nearest(steps, above[::-1], marginal_price, slack, supply.milli_gpus)[::-1]
    may_go = set(doubtful)
    certain = [index for index in above if index not in may_go]
    room = supply.milli_gpus - sum(steps[index].milli_gpus for index in certain)
    doubtful += _nearest(steps, whole[len(above) :], marginal_price, slack, room)
    divisible = [index for index in order if not steps[index].whole]
    chosen = _knapsack(steps, doubtful, divisible, room, supply.reserve)
    exact = fill(steps, certain + chosen + divisible, supply.milli_gpus)
    return exact if _surplus(steps, exact, supply.reserve) > greedy_surplus else greedy


def _nearest(steps: list[Step], order: list[int], price: float, slack: float, room: int) -> list[int]:
    """For each size, its first steps that fit in the room together and are within the slack of the price."""
    near: list[int] = []
    so_far: dict[int, tuple[int, float]] = {}
    for index in order:
        step = steps[index]
        loss = abs(step.price - price) * step.milli_gpus
        if loss <= slack:
            milli, lost = so_far.get(step.milli_gpus, (0, 0.0))
            if milli + step.milli_gpus <= room and lost + loss <= slack:
                so_far[step.milli_gpus] = milli + step.milli_gpus, lost + loss
                near.append(index)
    return near


def _knapsack(steps: list[Step], whole: list[int], divisible: list[int], room: int, reserve: float) -> list[int]:
    """The whole steps to serve in turn, when divisible ones get what is left. Those of one size come best first."""
    # Without divisible steps, the smallest gangs simply take what the others leave. A log has hundreds of them.
    filler_milli = 0 if divisible or not whole else min([steps[index].milli_gpus for index in whole])
    fillers = [index for index in whole if steps[index].milli_gpus == filler_milli]
    searched = [index for index in whole if steps[index].milli_gpus != filler_milli]
    filler_surplus = [0.0]  # by how many are taken
    for index in fillers:
        filler_surplus.append(filler_surplus[-1] + filler_milli * (steps[index].price - reserve))

    top_surplus = -1.0
    top_taken = 0
    for used, (surplus, taken) in _best_by_quantity(steps, searched, room, reserve).items():
        left = room - used
        if filler_milli:
            surplus += filler_surplus[min(left // filler_milli, len(fillers))]
        for index in divisible:
            part = min(left, steps[index].milli_gpus)
            surplus += part * (steps[index].price - reserve)
            left -= part
        if surplus > top_surplus:
            top_surplus, top_taken = surplus, taken
    return [index for bit, index in enumerate(searched) if top_taken >> bit & 1] + fillers


def _best_by_quantity(steps: list[Step], whole: list[int], room: int, reserve: float) -> dict[int, tuple[float, int]]:
    """For each quantity that some of these steps add up to, their best surplus, and a bit for each step taken."""
    best: dict[int, tuple[float, int]] = {0: (0.0, 0)}
    for bit, index in enumerate(whole):
        step = steps[index]
        for used, (surplus, taken) in list(best.items()):
            more = used + step.milli_gpus
            gain = surplus + step.milli_gpus * (step.price - reserve)
            if more <= room and (more not in best or gain > best[more][0]):
                best[more] = (gain, taken | (1 << bit))
    return best
