"""A record's folder. record.json is written last and holds each table's digest, so a record is whole or absent."""

import hashlib
import io
import json
import shutil
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from market_env.records.recording import COLUMNS, SINCE_FORMAT_2
from scenarios.errors import InputError
from scenarios.files import write_atomically
from scenarios.outputs import claimed

if TYPE_CHECKING:
    import pandas as pd

RECORD = "record.json"
FILES = (RECORD, "report.html", *(f"{name}.parquet" for name in COLUMNS))


def write_record(folder: Path, record: Mapping[str, Any], tables: Mapping[str, "pd.DataFrame"]) -> Path | None:
    """Returns where the folder's earlier episode was put, if it held a different one."""
    files = {f"{name}.parquet": table.to_parquet(index=False) for name, table in tables.items()}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files[RECORD] = json.dumps({**record, "digests": digests}, indent=1).encode()
    with claimed(folder, "record", names=FILES):
        staging, old = folder / ".staging", folder / RECORD
        try:
            # All that needs room on the disk comes first, while the old record still stands.
            for name, content in files.items():
                write_atomically(staging / name, content)
            aside = _copy_aside(folder, staging / "old") if old.exists() and old.read_bytes() != files[RECORD] else None
            if aside:
                old.unlink()
                (folder / "report.html").unlink(missing_ok=True)
            for name in files:
                (staging / name).replace(folder / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return aside


def _copy_aside(folder: Path, scratch: Path) -> Path:
    record = (folder / RECORD).read_bytes()
    for aside in (folder / f"replaced-{number}" for number in count(1)):
        if (aside / RECORD).exists() and (aside / RECORD).read_bytes() == record:
            break
        if not aside.exists():
            scratch.mkdir(exist_ok=True)
            for name in (name for name in FILES if (folder / name).exists()):
                shutil.copyfile(folder / name, scratch / name)
            scratch.replace(aside)
            break
    return aside


def read_tables(folder: Path, digests: Mapping[str, str]) -> dict[str, "pd.DataFrame"]:
    """Format 1 has no digests, and lacks the later tables and kinds of money. Those come back empty, or as zeros."""
    import pandas as pd

    tables = {}
    for name, columns in COLUMNS.items():
        path = folder / f"{name}.parquet"
        if name in SINCE_FORMAT_2 and not digests:
            continue
        try:
            content = path.read_bytes()
            table = pd.read_parquet(io.BytesIO(content))
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: cannot be read: {error}") from None
        if digests and hashlib.sha256(content).hexdigest() != digests.get(path.name):
            raise InputError(f"{path}: it has changed since it was recorded, and differs from the record")
        tables[name] = table.reindex(columns=list(columns), fill_value=0.0)
    return tables
