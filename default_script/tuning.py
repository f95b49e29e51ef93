"""The galleries that the gate learns on: generated grids, and real pictures outside the test samples."""

import itertools
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.content import Made, content_hash
from aspect_fsl.generator import changes
from aspect_fsl.generator.collections import KINDS
from aspect_fsl.generator.layout import plan
from aspect_fsl.model.default import IMAGE_SIZE
from aspect_fsl.model.images import read_image

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from galleries import ASPECTS, as_catalog, read_collection

GRIDS = 36
GRID_KINDS = ("figures", "tokens", "solids", "rings", "changes", "changes")


def galleries(data: Path) -> Iterator[tuple[str, Catalog, list[str], int]]:
    """Each with its family, its aspects, and how many rounds of tasks to draw from it."""
    rng = np.random.default_rng(0)
    tables = {name: read_collection(data, name, in_sample=False) for name in ASPECTS}
    fashion, emoji, cards = (tables[name] for name in ("fashion", "people-emoji", "set-cards"))

    def real(name, table, rounds):
        return name, as_catalog(data, name, table), ASPECTS[name], rounds

    def some(column, among, least, most):
        return column.isin(
            rng.permutation(column.value_counts().index[:among])[: rng.integers(least, most)]
        )

    roles = rng.permutation(sorted(set(emoji.role)))
    for group in range(3):
        table = emoji[emoji.role.isin(roles[12 * group : 12 * group + 12])]
        yield real("people-emoji", table, 3)
        yield real("people-emoji", table.sample(350, random_state=0), 1)
    for _ in range(6):
        kept = some(fashion.baseColour, 16, 6, 14) & some(fashion.articleType, 30, 8, 25)
        yield real("fashion", fashion[kept], 4)
    cards = cards.groupby(ASPECTS["set-cards"]).sample(10, random_state=0)
    for seed in range(2):
        yield real("set-cards", cards.sample(400, random_state=seed), 2)
    letters = pd.read_csv(data / "omniglot-background/metadata.csv")
    letters = letters[
        letters.character.isin(
            np.random.default_rng(0).permutation(letters.character.unique())[:24]
        )
    ]
    yield (
        "letters",
        as_catalog(data, "omniglot-background", letters, ["character", "drawer"]),
        ["character"],
        2,
    )

    pools = pools_of(data)
    for number in range(GRIDS):
        catalog = grid(number, pools)
        yield "generated", catalog, list(catalog.table), 2


def pools_of(data: Path) -> list[list[Path]]:
    """The pictures that grids are made from by changing them."""
    products, faces = (
        [data / name / each for each in read_collection(data, name, in_sample=False).file_name]
        for name in ("fashion", "people-emoji")
    )
    return [products, products, sorted((data / "materials").rglob("*.[jp][pn]g")), faces]


def grid(number: int, pools: list[list[Path]]) -> Catalog:
    """Every combination of four aspects with two to four values, drawn or made by changing pictures."""
    kind, rng = GRID_KINDS[number % len(GRID_KINDS)], np.random.default_rng([77, number])
    if kind == "changes":
        chosen, pool = plan(rng, changes.ODDS), pools[rng.integers(len(pools))]
        pictures = [read_image(pool[each], IMAGE_SIZE) for each in rng.permutation(len(pool))[:6]]
        paint = changes.changes_painter(rng, chosen, pictures)
    else:
        odds, painter = KINDS[kind]
        paint = painter(rng, chosen := plan(rng, odds), IMAGE_SIZE)
    codes = np.array(list(itertools.product(*map(range, rng.permutation([4, 3, 3, 2])))))

    def draw(row, *_):
        return paint(codes[row], np.random.default_rng([number, row]))

    names = [f"grid-{number}-{row}" for row in range(len(codes))]
    made = [Made(content_hash(name.encode()), partial(draw, row)) for row, name in enumerate(names)]
    return Catalog(
        f"grid-{number}", names, made, pd.DataFrame(codes, columns=chosen.aspects).astype(str)
    )
