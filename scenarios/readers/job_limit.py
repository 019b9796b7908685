"""Refuses a file with too many jobs before it is parsed, by counting the rows that ask for GPUs as they stream past.

A log may have more rows than the limit, since steps and jobs without GPUs are no jobs here. What this misses,
`job_log` still refuses once the file has been read.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

from scenarios.errors import InputError
from scenarios.files import as_input_error, check_size, open_bytes, plain_suffix
from scenarios.readers.dot import MAX_DOT_CHARACTERS, refuse_long_graph
from scenarios.schema.base import MAX_JOBS
from scenarios.tables.columns import any_of, key
from scenarios.tables.job_columns import NAMES
from scenarios.tables.loading import HEADER_WITHIN_LINES, find_header
from scenarios.tables.sheets import EXCEL, PARQUET

CHUNK_CHARACTERS = 1 << 22
SOME_GPUS = re.compile(r"[\s\"0.,]*[1-9]")
SACCT_GPUS = re.compile(r"gpu(?::[^=|,]*)?[=:][1-9]")
SACCT_STEP = re.compile(r"(?:^|\|)[\d_+]+\.(?:batch|extern|interactive|\d+)[| ]")
SWF_JOB = r"\n *\d+\s+\d+\s"


def refuse_too_many_jobs(path: Path, columns: Mapping[str, str]) -> None:
    """Raises InputError if more than MAX_JOBS rows ask for GPUs. `columns` may name the column of GPUs."""
    if not path.is_file() or plain_suffix(path) in EXCEL:  # a sheet has a limit of its own
        return
    gpu_names = (columns["gpus"],) if columns.get("gpus") else NAMES["gpus"]
    jobs = 0
    with as_input_error(path):
        if plain_suffix(path) in PARQUET:
            jobs = _parquet_jobs(path, gpu_names)
        else:
            with io.TextIOWrapper(open_bytes(path), "utf-8-sig", errors="replace") as file:
                start = file.read(MAX_DOT_CHARACTERS + 1)
                refuse_long_graph(start, path)
                if check_size(path) >= MAX_JOBS:
                    jobs = sum(1 for _ in islice(_text_jobs(start, file, gpu_names), MAX_JOBS + 1))
    if jobs > MAX_JOBS:
        raise InputError(f"{path}: more than the limit of {MAX_JOBS:,} jobs")


def _parquet_jobs(path: Path, gpu_names: Sequence[str]) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    jobs = 0
    try:
        file = pq.ParquetFile(path)
        by_key = {key(name): name for name in file.schema_arrow.names}
        found = [by_key[key(name)] for name in gpu_names if key(name) in by_key]
        if found and file.metadata.num_rows > MAX_JOBS:
            for batch in file.iter_batches(columns=found[:1]):
                jobs += pc.sum(pc.greater(pc.cast(batch[0], pa.float64()), 0)).as_py() or 0
                if jobs > MAX_JOBS:
                    break
    except pa.ArrowException:  # its reader says what is wrong with it
        return 0
    return jobs


def _text_jobs(start: str, file: io.TextIOWrapper, gpu_names: Sequence[str]) -> Iterator[object]:
    """Something for each job of a text file, of which `start` has been read."""
    chunks = chain([start], iter(lambda: file.read(CHUNK_CHARACTERS), ""))
    if start.lstrip().startswith("<"):
        return _matches(r"<(?:node|job) ", chunks)
    if start.lstrip().startswith(("{", "[")):
        stated = {name for name in re.findall(r'"([^"]{1,40})"\s*:', start) if any_of(gpu_names, {key(name)})}
        if not stated:  # a graph's task takes one GPU unless it says otherwise
            return _matches('"id"', chunks if '"nodes"' in start else [])
        return _matches(rf'"{re.escape(min(stated))}"\s*:{SOME_GPUS.pattern}', chunks)
    if re.search(r"(?m)^\s*(-?[\d.]+\s+){17}-?[\d.]+\s*$", start):
        return _matches(SWF_JOB, chunks)

    lines = chain(io.StringIO(start + file.readline()), file)
    opening = list(islice(lines, HEADER_WITHIN_LINES))
    header = find_header([line.rstrip("\n")[:100_000] for line in opening], lambda keys: any_of(gpu_names, keys))
    if header is None:
        return (line for line in chain(opening, lines) if SACCT_GPUS.search(line) and not SACCT_STEP.search(line))
    keys = [key(name) for name in header.names]
    column = next(keys.index(key(name)) for name in gpu_names if key(name) in keys)
    return _rows_with_gpus(chain(opening[header.line :], lines), header.delimiter, column)


def _matches(pattern: str, chunks: Iterable[str]) -> Iterator[object]:
    return chain.from_iterable(re.findall(pattern, chunk) for chunk in chunks)


def _rows_with_gpus(lines: Iterable[str], delimiter: str, column: int) -> Iterator[object]:
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            if len(row) > column and SOME_GPUS.match(row[column]):
                yield row
    except csv.Error:  # its reader says what is wrong with it
        return
