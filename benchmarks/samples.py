"""Draw what the benchmarks test on. As a script, it writes the lists that DATA/samples lacks.

The published figures are on lists of the same design whose seeds were not kept, so a new draw gives
other pictures. The boxes and the pairs are drawn anew at each run, and are always the same.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from aspect_fsl.data.joining import CORNERS

BOX_QUERIES, LEAST_SIDE, MOST_AREA, LEAST_PHOTOS = 160, 40, 0.25, 8
PAIRS = 240
# The shop's `subCategory`, with a word for it.
PARTS = {"Shoes": "shoes", "Topwear": "a top", "Bags": "a bag", "Bottomwear": "trousers"}
COLOURS = "Black,Blue,Grey,Green,Red,Brown,White,Navy Blue,Purple,Pink,Beige,Yellow".split(",")  # noqa: SIM905


def read_table(data: Path, name: str) -> pd.DataFrame:
    if name != "fashion":
        return pd.read_csv(data / name / "metadata.csv", dtype=str, keep_default_na=False)
    table = pd.read_csv(data / name / "styles.csv", dtype=str)
    return table.assign(file_name="images/" + table["id"] + ".jpg")


def drawn_sample(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Products of 20 types in 12 colours, all emoji of 12 roles, or five photos of each card."""
    table = table.sample(frac=1, random_state=0)
    if name == "people-emoji":
        return table[table.role.isin(table.role.unique()[:12])]
    if name == "set-cards":
        return table.groupby(["number", "colour", "shading", "shape"]).head(5)
    table = table[table.baseColour.isin(COLOURS)]
    table = table[table.articleType.isin(table.articleType.value_counts().index[:20])]
    return table.groupby(["articleType", "baseColour"]).head(6)


def objects(data: Path) -> pd.DataFrame:
    """COCO's boxes, in fractions of their photo, with the `side` of the shorter in pixels."""
    table = pd.read_csv(data / "coco/boxes.csv")
    sizes = {name: Image.open(data / "coco" / name).size for name in table.file_name.unique()}
    corners = table[CORNERS].to_numpy()
    shares = (corners / np.tile(table.file_name.map(sizes).tolist(), 2)).clip(0, 1)
    return table.assign(
        box=list(map(tuple, shares.tolist())),
        side=(corners[:, 2:] - corners[:, :2]).min(axis=1),
        area=(shares[:, 2:] - shares[:, :2]).prod(axis=1),
        photos=table.groupby("class").file_name.transform("nunique"),
    )


def box_queries(table: pd.DataFrame, test: bool) -> pd.DataFrame:
    """Objects that are no person. Those for validation are in other photos than those for the test."""
    names = np.random.default_rng(0).permutation(table.file_name.unique())
    kept = (table["class"] != "person") & (table.side >= LEAST_SIDE) & (table.area < MOST_AREA)
    kept &= table.file_name.isin(names[int(test) :: 2]) & (table.photos > 1)
    return table[kept].sample(BOX_QUERIES, random_state=0)


def text_queries(table: pd.DataFrame, test: bool) -> list[str]:
    """The rarer classes are for validation."""
    return sorted(set(table["class"][(table.photos >= LEAST_PHOTOS) == test]))


def write_pairs(data: Path, products: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Two products of different kinds side by side, each used once. Gives a row for each half."""
    rng, rows = np.random.default_rng(0), []
    products = products[products.baseColour.isin(COLOURS)].sample(frac=1, random_state=0)
    left = {kind: list(products[products.subCategory == kind].itertuples()) for kind in PARTS}
    folder.mkdir(parents=True)
    for number in range(PAIRS):
        kinds, pair = [kind for kind in PARTS if left[kind]], Image.new("RGB", (448, 224))
        odds = np.sqrt([len(left[kind]) for kind in kinds])
        for side, kind in enumerate(rng.choice(kinds, 2, replace=False, p=odds / odds.sum())):
            product = left[kind].pop()
            pair.paste(Image.open(data / "fashion" / product.file_name), (224 * side, 0))
            box = (side / 2, 0, side / 2 + 0.5, 1)
            rows.append(
                (f"{number:03}.png", box, PARTS[kind], product.baseColour, product.articleType)
            )
        pair.save(folder / rows[-1][0])
    return pd.DataFrame(rows, columns=["file_name", "box", "part", "colour", "type"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    (lists := (data := parser.parse_args().data) / "samples").mkdir(exist_ok=True)
    for name in ("fashion", "people-emoji", "set-cards"):
        if not (file := lists / f"{name}.txt").exists():
            names = sorted(drawn_sample(read_table(data, name), name).file_name)
            file.write_text("\n".join(names) + "\n")
