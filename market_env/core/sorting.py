"""Sorting by a float key, which the tick does many times on short lists."""


def descending(keys: list[float]) -> list[int]:
    """Positions from the highest key down, ties in the order given."""
    if len(keys) > 32:
        return sorted(range(len(keys)), key=keys.__getitem__, reverse=True)
    # Compiled, an insertion sort is several times as quick as calling `sorted`.
    order = [0] * len(keys)
    for position in range(1, len(keys)):
        key, place = keys[position], position
        while place and keys[order[place - 1]] < key:
            order[place] = order[place - 1]
            place -= 1
        order[place] = position
    return order
