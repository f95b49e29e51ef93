"""The three collections that search is measured on, and sets of examples from them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from samples import read_table

from aspect_fsl import Index, build_index
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.encoding.features import embed_features, encode
from aspect_fsl.ingest.encoder import new_encoder
from aspect_fsl.stores import store_at
from aspect_fsl.stores.batch import Embeddings

ASPECTS = {
    "fashion": ["articleType", "baseColour"],
    "people-emoji": ["role", "gender", "skin_tone", "style"],
    "set-cards": ["number", "colour", "shading", "shape"],
}
# Examples are equal in these too.
ALSO_EQUAL = {"fashion": ["gender"]}


def read_collection(data: Path, name: str, in_sample: bool) -> pd.DataFrame:
    """The rows of the test sample, or all the others."""
    table = read_table(data, name)
    listed = table.file_name.isin((data / "samples" / f"{name}.txt").read_text().split())
    return table[listed == in_sample]


def as_catalog(data: Path, name: str, table: pd.DataFrame, columns=None) -> Catalog:
    columns = columns or ASPECTS[name] + ALSO_EQUAL.get(name, [])
    names = list(table.file_name)
    return Catalog(
        name, names, [data / name / each for each in names], table[columns].reset_index(drop=True)
    )


def example_sets(
    table: pd.DataFrame, aspect: str, count: int, rng, most=4, equal=True
) -> np.ndarray:
    """Rows that differ in the aspect, up to `most`. With `equal` they are equal in the other columns."""
    values, others = table[aspect].to_numpy(), [name for name in table if name != aspect]
    groups = list(table.groupby(others).indices.values()) if equal else [np.arange(len(table))]
    most = min(most, max(len(set(values[group])) for group in groups))
    groups = [group for group in groups if len(set(values[group])) >= most]
    drawn = [rng.permutation(groups[each]) for each in rng.integers(len(groups), size=count)]
    return np.stack(
        [rows[np.sort(np.unique(values[rows], return_index=True)[1])[:most]] for rows in drawn]
    )


def as_index(catalog: Catalog, model, folder: Path) -> Index:
    """An index of the catalog's pictures under their own names. Cached features save the encoding.

    It has no regions.
    """
    for name, source in zip(catalog.file_names, catalog.sources, strict=True):
        (folder / "pictures" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / "pictures" / name)
    encoder, store = new_encoder(model, None), store_at(folder / "index")
    rows = embed_features(model, encode(model, catalog)).numpy()
    with store.building(overwrite=False):
        rows = rows.astype("<f2" if encoder.half else "<f4")
        store.keep(Embeddings(encoder.identity, catalog.hashes, rows))
    return build_index(folder / "pictures", folder / "index", model=model, regions=False)
