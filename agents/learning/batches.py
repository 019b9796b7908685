"""Batches of arrays. A name with a dot, such as "job.rows", has a row for each slot. Any other has one for each
observation, and "job.owner" says which observation each slot belongs to.
"""

from collections.abc import Iterator

import numpy as np

from agents.policies.dial_network import Rows


def stacked(ticks: list[Rows]) -> Rows:
    """Each tick's rows as one batch, whose observations run through one episode and then the next."""
    batch: Rows = {}
    for name in ticks[0]:
        if name.endswith(".owner"):
            batch[name] = np.concatenate([rows[name] * len(ticks) + tick for tick, rows in enumerate(ticks)])
        elif "." in name:
            batch[name] = np.concatenate([rows[name] for rows in ticks])
        else:
            by_episode = np.stack([rows[name] for rows in ticks], 1)
            batch[name] = by_episode.reshape(len(by_episode) * len(ticks), *by_episode.shape[2:])
    episodes = next(len(array) for name, array in ticks[0].items() if "." not in name)
    batch["tick"] = np.tile(np.arange(len(ticks)), episodes)
    return batch


def joined(batches: list[Rows]) -> Rows:
    """Several batches as one."""
    firsts = np.cumsum([0] + [len(batch["tick"]) for batch in batches])
    return {
        name: np.concatenate([
            batch[name] + first if name.endswith(".owner") else batch[name] for batch, first in zip(batches, firsts)
        ])
        for name in batches[0]
    }  # fmt: skip


def minibatches(batch: Rows, size: int, whole_episodes: bool, rng: np.random.Generator) -> Iterator[Rows]:
    """One shuffled pass. Each observation takes its rows with it."""
    count = len(batch["tick"])
    units = np.cumsum(batch["tick"] == 0) - 1 if whole_episodes else np.arange(count)
    parts = min(max(round(count / size), 1), units[-1] + 1)
    part_of = (rng.permutation(units[-1] + 1) % parts)[units]
    names = [name.removesuffix(".owner") for name in batch if name.endswith(".owner")]
    part_of_row = {slots: part_of[batch[f"{slots}.owner"]] for slots in names}
    for part in range(parts):
        taken = part_of == part
        taken_rows = {slots: np.flatnonzero(parts_of == part) for slots, parts_of in part_of_row.items()}
        minibatch = {
            name: array[taken_rows[name.partition(".")[0]] if "." in name else taken] for name, array in batch.items()
        }
        for slots in names:
            minibatch[f"{slots}.owner"] = (np.cumsum(taken) - 1)[minibatch[f"{slots}.owner"]]
        yield minibatch
