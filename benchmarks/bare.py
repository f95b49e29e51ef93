"""Collections as bare folders, indexed as `aspect-fsl index` does with no option."""

import shutil

import pandas as pd
import samples
from galleries import ASPECTS, read_collection

from aspect_fsl import Index, build_index

# Of the pictures beside a test sample, so many serve to choose settings.
OTHERS = {"fashion": 1000, "people-emoji": 600, "set-cards": 600}


def rows_of(data, name, test=True):
    if name not in ASPECTS:
        return samples.read_table(data, name)
    rows = read_collection(data, name, in_sample=test)
    return (rows if test else rows.sample(OTHERS[name], random_state=0)).reset_index(drop=True)


def folder_of(name, work, test=True):
    return work / f"bare-{name}{'' if test else '-others'}"


def bare(data, name, work, test=True):
    """The index, and the table that it was not given."""
    rows, folder = rows_of(data, name, test), folder_of(name, work, test)
    if not (folder / "index/index.json").exists():
        for each in rows.file_name:
            (copy := folder / "pictures" / each).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(data / name / each, copy)
        build_index(folder / "pictures", folder / "index")
    return Index(folder / "index"), rows


def side_by_side(data, work, test=True):
    """An index of two products in each picture, and a row for each half."""
    folder = work / f"pairs{'' if test else '-others'}"
    if not (folder / "halves.pkl").exists():
        halves = samples.write_pairs(
            data, read_collection(data, "fashion", test), folder / "pictures"
        )
        build_index(folder / "pictures", folder / "index")
        halves.to_pickle(folder / "halves.pkl")
    return Index(folder / "index"), pd.read_pickle(folder / "halves.pkl")
