"""Turn columns of numbers into a few ranges, so that they can be aspects."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.numbers import as_numbers
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold

BINS, MAX_BINS = 4, 100
Edges = Mapping[str, list[float]]


def is_numeric(catalog: Catalog, name: str) -> bool:
    return bool(_as_numbers(catalog, name)[catalog.column(name) != ""].notna().all())


def _as_numbers(catalog: Catalog, name: str) -> pd.Series:
    has_points = fold(name) in catalog.table.attrs.get("points", ())
    return as_numbers(catalog.column(name), "." if has_points else "")


def bin_edges(catalog: Catalog, request: str | Mapping[str, int] | None) -> Edges:
    """For a request such as `price=5,weight`, the edges between bins that hold equally many images."""
    if isinstance(request, str):
        parts = [part.partition("=") for part in request.split(",") if part.strip()]
        if any(equals and not count.strip().isdecimal() for _, equals, count in parts):
            raise InputError(f"Cannot read --bins {request!r}; write it as price=5,weight.")
        request = {name: int(count or BINS) for name, _, count in parts}
    edges = {}
    for name, count in (request or {}).items():
        if not 2 <= count <= MAX_BINS:
            raise InputError(f"--bins takes 2 to {MAX_BINS} bins for a column, not {count}.")
        numbers = _numbers(catalog, name).dropna()
        cuts = numbers.quantile(np.arange(1, count) / count, interpolation="lower").dropna()
        edges[fold(name)] = sorted(set(cuts.tolist()))
    return edges


def binned(catalog: Catalog, edges: Edges) -> Catalog:
    table = catalog.table.copy()
    for name, cuts in edges.items():
        if name in table and cuts:
            numbers = _numbers(catalog, name)
            labels = np.array(
                [*(f"up to {cut:.15g}" for cut in cuts), f"over {cuts[-1]:.15g}"], object
            )
            table[name] = np.where(numbers.isna(), "", labels[np.searchsorted(cuts, numbers)])
    return replace(catalog, table=table) if edges else catalog


def _numbers(catalog: Catalog, name: str) -> pd.Series:
    column = catalog.column(name)
    numbers = _as_numbers(catalog, name)
    if len(wrong := np.flatnonzero(~np.isfinite(numbers) & (column != ""))):
        raise InputError(
            f"Cannot bin {name}: {column.iloc[wrong[0]]!r}, for {catalog.file_names[wrong[0]]}, is no "
            "clear number; write it like 1234.5, or leave the cell empty."
        )
    return numbers
