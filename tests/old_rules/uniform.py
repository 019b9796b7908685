"""The uniform price of release 0.1.0, which a cheap bid that fills a gap can lower."""

from market_env import Award


def clear(steps, supply):
    room, won, rejected = supply.milli_gpus, {}, [0.0]
    for index, step in sorted(enumerate(steps), key=lambda item: -item[1].price):
        milli = step.milli_gpus if step.milli_gpus <= room else 0 if step.whole else room
        room -= milli
        won |= {index: milli} if milli else {}
        rejected += [step.price] * (milli < step.milli_gpus)
    price = max(supply.reserve, min([max(rejected), *(steps[index].price for index in won)]))
    return [Award(index, milli, price) for index, milli in won.items()]
