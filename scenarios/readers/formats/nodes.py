"""Node lists, Alibaba's and Philly's, and the pods of the packing experiment."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from scenarios.errors import InputError
from scenarios.readers.source import Source, read_table
from scenarios.tables.columns import has
from scenarios.tables.times import Table

NODE_COLUMNS = ("cpu_milli", "memory_mib", "gpu", "model")
POD_COLUMNS = ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
MACHINE_COLUMNS = ("machineId", "number of GPUs")
MOST_IN_A_NODE = 128


@dataclass
class Inventory:
    """A file that can be described but not played: a node list, or run times alone."""

    kind: str
    rows: int
    figures: dict[str, Any]
    ignored: list[str]
    dropped: Counter[str] = field(default_factory=Counter)
    notes = ()


def read(source: Source) -> Inventory | None:
    """What the file lists, or None if it is no list of nodes or run times."""
    if table := source.table(has(*NODE_COLUMNS)):
        nodes = _nodes(table)
        figures = {"gpus": int(nodes.gpus.sum()), "cores": float(nodes.cpu_milli.sum() / 1000)}
        return Inventory("alibaba_nodes", len(nodes), figures, table.ignored())
    if table := source.table(has(*MACHINE_COLUMNS)):
        figures = {"gpus": int(table.required(MACHINE_COLUMNS[1]).sum())}
        return Inventory("philly_machines", len(table), figures, table.ignored())
    if table := source.table(lambda keys: keys - {""} == {"runtime"}):
        seconds = table.required("runtime")
        figures = {f"{name}_duration_s": float(seconds.agg(name)) for name in ("median", "mean", "max")}
        return Inventory("durations", len(table), figures if len(table) else {}, [])
    return None


def _whole(table: Table, name: str, most: float = 1e12) -> "pd.Series[int]":
    numbers = table.required(name)
    if (wrong := numbers[(numbers % 1 != 0) | (numbers > most)]).size:
        table.refuse(name, wrong, f"is not a whole number up to {most:g}")
    return numbers.astype(int)


def read_nodes(path: Path) -> pd.DataFrame:
    """A row for each node of a list in Alibaba's format."""
    return _nodes(read_table(path, NODE_COLUMNS))


def _nodes(table: Table) -> pd.DataFrame:
    nodes = pd.DataFrame({name: _whole(table, name) for name in NODE_COLUMNS[:2]})
    nodes = nodes.assign(gpus=_whole(table, "gpu", MOST_IN_A_NODE), model=table.text("model"))
    if not nodes.gpus.sum():
        raise InputError(f"{table.path}: no node has a GPU")
    return nodes


def read_pod_shapes(path: Path) -> pd.DataFrame:
    """What each pod of a list in Alibaba's format asks for."""
    table = read_table(path, POD_COLUMNS)
    count = _whole(table, "num_gpu")
    share = _whole(table, "gpu_milli", 1000)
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
