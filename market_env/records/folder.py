"""A record's folder. record.json is written last and holds each table's digest, so a record is whole or absent."""

import hashlib
import io
import json
import shutil
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from market_env.records.recording import COLUMNS, FIRST_FORMATS, LATER_COLUMNS
from scenarios.errors import InputError
from scenarios.files import write_atomically
from scenarios.outputs import RECEIPTS, FolderKind, claimed, make_room

if TYPE_CHECKING:
    import pandas as pd

RECORD = "record.json"
REPORT = "report.html"
RECORD_FOLDER = FolderKind(
    written=(RECORD, REPORT, *(f"{name}.parquet" for name in COLUMNS)), sign=RECORD, sign_opens_with=b'"version"'
)


def write_record(folder: Path, record: Mapping[str, Any], tables: Mapping[str, "pd.DataFrame"]) -> Path | None:
    """Returns where the folder's earlier episode was put, if it held a different one."""
    files = {f"{name}.parquet": table.to_parquet(index=False) for name, table in tables.items()}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files[RECORD] = json.dumps({**record, "digests": digests}, indent=1).encode()
    staging = folder / RECEIPTS / "staging"
    aside = None
    with claimed(folder, RECORD_FOLDER):
        try:
            # All that needs much room on the disk comes first, while the old record still stands.
            for name, content in files.items():
                write_atomically(staging / name, content)
            if (folder / RECORD).exists() and (folder / RECORD).read_bytes() != files[RECORD]:
                aside = _copy_aside(folder, staging / "old")
                for name in RECORD_FOLDER.written:
                    (folder / name).unlink(missing_ok=True)
            for name, content in files.items():
                make_room(folder / name, hashlib.sha256(content).hexdigest())
                (staging / name).replace(folder / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    return aside


def _copy_aside(folder: Path, scratch: Path) -> Path:
    """Into the first free `replaced-N`, unless one already holds the same files."""
    files = {name: (folder / name).read_bytes() for name in RECORD_FOLDER.written if (folder / name).exists()}
    for number in count(1):
        aside = folder / f"replaced-{number}"
        if not aside.exists():
            for name, content in files.items():
                write_atomically(scratch / name, content)
            scratch.replace(aside)
            break
        if all((aside / name).is_file() and (aside / name).read_bytes() == files[name] for name in files):
            break
    return aside


def read_tables(folder: Path, version: int, digests: Mapping[str, str]) -> dict[str, "pd.DataFrame"]:
    """Format 1 has no digests. A table that its format lacks comes back empty, and a kind of money as zeros."""
    import pandas as pd

    tables = {}
    for name, columns in COLUMNS.items():
        path = folder / f"{name}.parquet"
        if FIRST_FORMATS.get(name, 1) > version:
            continue
        try:
            content = path.read_bytes()
            table = pd.read_parquet(io.BytesIO(content))
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: cannot be read: {error}") from None
        if digests and hashlib.sha256(content).hexdigest() != digests.get(path.name):
            raise InputError(f"{path}: it has changed since it was recorded, and differs from the record")
        table = table.assign(
            **{key: LATER_COLUMNS[key] for key in columns if key in LATER_COLUMNS and key not in table}
        )
        tables[name] = table.reindex(columns=list(columns), fill_value=0.0)
    return tables
