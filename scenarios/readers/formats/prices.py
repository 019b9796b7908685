"""AWS spot price history, as a reserve price."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from scenarios.errors import InputError
from scenarios.files import parse_json, read_text
from scenarios.readers.source import Source
from scenarios.tables.columns import key
from scenarios.tables.times import Table

FIELDS = ["AvailabilityZone", "InstanceType", "ProductDescription", "SpotPrice", "Timestamp"]
# The first pattern that matches an instance type gives its GPUs.
INSTANCE_GPUS = {
    r"p2\.16xlarge": 16,
    r"p2\.8xlarge|p3\.16xlarge|p3dn\..*|p[456][\w-]*\.(24|48)xlarge|g4dn\.metal|g[567]e?\.48xlarge": 8,
    r"p3\.8xlarge|g3\.16xlarge|g4dn\.12xlarge|g4ad\.16xlarge|g[56]e?\.(12|24)xlarge|g7e\.24xlarge": 4,
    r"p6e-gb200\.36xlarge": 4,
    r"g3\.8xlarge|g4ad\.8xlarge|g5g\.(16xlarge|metal)|g7e\.12xlarge": 2,
    r"p2\.xlarge|p3\.2xlarge|p5\.4xlarge|(g3s?|g4dn|g4ad|g5g|g[56]e?|gr6|g7e)\..*": 1,
}


@dataclass(frozen=True)
class Prices:
    """A price history, and what became of its records."""

    kind = "aws_spot_prices"
    rows: int
    dropped: Counter[str]
    figures: dict[str, Any]  # of the records, per instance-hour
    signal: dict[str, Any]  # the cheapest zone's price per GPU-hour
    notes: list[str]
    ignored = ()


def read(source: Source) -> Prices | None:
    """The prices, or None if the file is no such history."""
    return read_prices(source.path) if "SpotPriceHistory" in source.document else None


def read_prices(path: Path) -> Prices:
    """Raises InputError unless the file holds prices of one GPU instance type."""
    document = parse_json(read_text(path), path)
    records = document.get("SpotPriceHistory") if isinstance(document, dict) else None
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path}: expected the output of `aws ec2 describe-spot-price-history`")
    cells = {n: [str(record.get(name, "")) for name in FIELDS] for n, record in enumerate(records, 1)}
    table = Table(path, FIELDS, cells, ",", "record")
    rows = pd.DataFrame({
        "zone": table.raw("AvailabilityZone"),
        "at_s": table.times_s("Timestamp"),
        "price": table.numbers("SpotPrice"),
    })  # fmt: skip
    written = table.raw("ProductDescription").str.normalize("NFKC").str.removesuffix(" (Amazon VPC)")
    products = written.map(key)
    product = "linuxunix" if (products == "linuxunix").any() or products.empty else products.mode()[0]
    chosen = rows[products == product]
    notes = []
    if product not in ("", "linuxunix"):
        notes.append(f"It has no Linux/UNIX prices, so those of {written[products == product].iloc[0]} are used.")
    if document.get("NextToken"):
        notes.append("This is one page of a longer history (it has a NextToken); fetch it without --max-items.")
    kept = chosen.dropna()
    types = sorted(set(table.raw("InstanceType")))
    if kept.empty or len(types) > 1:
        raise InputError(f"{path}: expected prices of one instance type, and found {', '.join(types[:8]) or 'none'}")
    gpus = next((count for pattern, count in INSTANCE_GPUS.items() if re.fullmatch(pattern, types[0])), None)
    if gpus is None:
        raise InputError(f"{path}: {types[0]!r} is not a GPU instance type that is known here")
    cheapest = kept.pivot_table("price", "at_s", "zone", "last").ffill().min(axis=1) / gpus
    changes = cheapest[cheapest.diff() != 0]
    steps = [[at_s - kept.at_s.min(), price] for at_s, price in zip(changes.index, changes)]
    return Prices(
        len(rows),
        +Counter({"another product": len(rows) - len(chosen), "a missing value": len(chosen) - len(kept)}),
        {
            "instance_type": types[0],
            "gpus_per_instance": gpus,
            "zones": kept.zone.nunique(),
            "span_s": float(kept.at_s.max() - kept.at_s.min()),
            **{f"{name}_price": float(kept.price.agg(name)) for name in ("min", "median", "max")},
        },
        {"mean": float(steps[0][1]), "steps": [[float(at_s), float(price)] for at_s, price in steps[1:]]},
        notes,
    )
