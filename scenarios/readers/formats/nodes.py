"""Node lists, Alibaba's and Philly's, and the pods of the packing experiment."""

from pathlib import Path

import pandas as pd

from scenarios.errors import InputError
from scenarios.readers.table import Table, read_table

NODE_COLUMNS = ("cpu_milli", "memory_mib", "gpu", "model")
POD_COLUMNS = ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
MACHINE_COLUMNS = ("machineId", "number of GPUs")
MOST_IN_A_NODE = 128


def _whole(table: Table, name: str, most: float = 1e12) -> "pd.Series[int]":
    numbers = table.required(name)
    if (wrong := numbers[(numbers % 1 != 0) | (numbers > most)]).size:
        table.refuse(name, wrong, f"is not a whole number up to {most:g}")
    return numbers.astype(int)


def read_nodes(path: Path) -> pd.DataFrame:
    table = read_table(path, NODE_COLUMNS)
    nodes = pd.DataFrame({name: _whole(table, name) for name in NODE_COLUMNS[:2]})
    nodes = nodes.assign(gpus=_whole(table, "gpu", MOST_IN_A_NODE), model=table.text("model"))
    if not nodes.gpus.sum():
        raise InputError(f"{path}: no node has a GPU")
    return nodes


def read_pod_shapes(path: Path) -> pd.DataFrame:
    table = read_table(path, POD_COLUMNS)
    count, share = _whole(table, "num_gpu"), _whole(table, "gpu_milli", 1000)
    if (wrong := share[(count > 1) & (share < 1000)]).size:
        table.refuse("gpu_milli", wrong, "is a fraction, which only a pod of one GPU can have")
    if not (count * share).sum():
        raise InputError(f"{path}: no pod asks for a GPU")
    return pd.DataFrame({
        "gpus": count.where(share > 0, 0),
        "share": share.where(count > 0, 0),
        "cpu_milli": _whole(table, "cpu_milli"),
        "memory_mib": table.numbers("memory_mib").fillna(0).astype(int),
        "models": table.text("gpu_spec").astype(object).map(lambda cell: tuple(sorted(set(cell.split("|")) - {""}))),
    })  # fmt: skip
