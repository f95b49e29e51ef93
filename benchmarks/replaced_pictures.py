"""New content under a labelled picture's name: how often edits and other pictures get the labels."""

import argparse
import io
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from common import finish, rounded
from PIL import ExifTags, Image, ImageDraw, ImageEnhance, ImageFont

from aspect_fsl import build_index
from aspect_fsl.data.listing import list_folder
from aspect_fsl.ingest.edits import Edits
from aspect_fsl.ingest.thumbnails import SMALL, as_jpeg
from aspect_fsl.model.images import read_scaled
from aspect_fsl.model.loading import load_model

COLLECTIONS = {
    "tuning": ["pacs", "euro-coins", "icons", "magnetic-tiles", "plankton", "turntable-objects"],
    "test": [
        "coffee-roast",
        "mahjong-tiles",
        "pcb-defects",
        "radio-galaxies",
        "seedlings",
        "speech-spectrograms",
    ],
}
INDEXED, BY_EDIT, OTHERS = 150, 6, 60


def in_a_corner(picture, rng):
    font = ImageFont.load_default(round(min(picture.size) * rng.uniform(0.06, 0.1)))
    words, pen = rng.choice(["SAMPLE", "(c) a shop", "2024-05-01"]), ImageDraw.Draw(picture)
    corner = rng.choice([0.05, 0.95], 2) * np.subtract(picture.size, font.getbbox(words)[2:])
    ink, ground = rng.permutation(["white", "black", "red"])[:2]
    if rng.random() < 0.5:
        pen.rectangle(pen.textbbox(corner.tolist(), words, font), ground)
    pen.text(corner.tolist(), words, ink, font)
    return picture


EDITS = {
    "recompressed": lambda picture, _: picture,
    "resized": lambda picture, _: picture.resize([round(0.6 * each) for each in picture.size]),
    "brightened": lambda picture, rng: ImageEnhance.Brightness(picture).enhance(
        rng.uniform(1.1, 1.25)
    ),
    "cropped": lambda picture, rng: picture.crop(
        (picture.size * 2 * np.abs([0, 0, 1, 1] - rng.uniform(0, 0.06, 4))).round().tolist()
    ),
    "turned": lambda picture, _: picture,
    "stamped": in_a_corner,
}


def edited(file, edit, rng):
    exif, content = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6 if edit == "turned" else 1
    picture = EDITS[edit](read_scaled(file, 10_000), rng)
    picture.save(content, "jpeg", quality=70 if edit == "recompressed" else 90, exif=exif)
    return content.getvalue()


def measure(folder, model, kept, work):
    """The other pictures are not in the index, as a camera's next ones would not be."""
    rng, files = np.random.default_rng(0), [folder / e for e in list_folder(folder).images]
    chosen = rng.permutation(len(files))[: 2 * INDEXED]
    own, others = ([files[place] for place in sorted(half)] for half in np.array_split(chosen, 2))
    for name, some in {"own": own, "others": others}.items():
        for place in (work / name, work / f"{name}-index"):
            place.mkdir()
        for number, file in enumerate(some):
            shutil.copy(file, work / name / f"{number:03}{file.suffix}")
        for file in kept.glob("index/embeddings-*-0-*") if kept else ():
            shutil.copy(file, work / f"{name}-index")
    index, rest = (
        build_index(work / name, work / f"{name}-index", model=model, regions=False)
        for name in ("own", "others")
    )
    found, table = defaultdict(list), pd.read_csv(folder / "metadata.csv")
    # Pictures of one item show one thing, such as a tile at several exposures.
    items = {folder / row.file_name: row.item for row in table.itertuples() if "item" in table}
    with index._collection.now() as now, rest._collection.now() as other:
        edits, pictures = Edits(now.view), now.view.pictures()
        rows, other_rows = (e.view.embeddings(e.view.select()) for e in (now, other))

        def judge(kind, id, content, row):
            new = as_jpeg(content, SMALL)
            for way, before in {"thumbnail": as_jpeg(own[id], SMALL), "embedding": None}.items():
                found[way, kind].append(edits.is_edit(pictures[id], before, new, lambda: row[None]))

        pairs = list(zip(list(EDITS) * BY_EDIT, rng.permutation(len(own)), strict=False))
        contents = [edited(own[id], edit, rng) for edit, id in pairs]
        for (edit, id), content, row in zip(pairs, contents, now.encode(contents)[0], strict=True):
            judge(edit, id, content, row)
        for id in rng.permutation(len(own))[:OTHERS]:
            nearest = np.square(other_rows - rows[id], dtype=np.float32).sum(axis=1).argmin()
            for kind, place in {"random": rng.integers(len(others)), "nearest": nearest}.items():
                is_one_thing = items.get(own[id], 0) == items.get(others[place], 1)
                judge("same item" if is_one_thing else kind, id, others[place], other_rows[place])
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    parser.add_argument("--model", default="default")
    parser.add_argument("--keep", type=Path, help="other benchmarks' indexes, to encode less")
    parser.add_argument("--only", choices=COLLECTIONS)
    args, result = parser.parse_args(), {}
    model = load_model(args.model)
    for part in [args.only] if args.only else COLLECTIONS:
        kept = result[part] = defaultdict(lambda: defaultdict(lambda: np.zeros(2, int)))
        for name in COLLECTIONS[part]:
            folder = args.data / name if name == "pacs" else args.data / "specialists" / name
            with tempfile.TemporaryDirectory() as work:
                found = measure(folder, model, args.keep and args.keep / f"bare-{name}", Path(work))
            for (way, kind), verdicts in found.items():
                kept[way][kind] += sum(verdicts), len(verdicts)
            print(
                name,
                {" ".join(key): int(sum(each)) for key, each in found.items()},
                file=sys.stderr,
            )
    finish(rounded(result), name=f"replaced_pictures_{args.model}")
