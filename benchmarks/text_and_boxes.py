"""Search by text and by a box, which read an index's regions, beside the simple methods."""

import tempfile
from pathlib import Path

import samples
from common import finish
from photos import PHOTOS, arguments, bare_index, evaluated

from aspect_fsl.data.joining import CORNERS


def measure(data, work):
    found = {}
    for name, aspects in PHOTOS.items():
        holdout = "product" if name == "grocery" else None
        found[name] = evaluated(
            *bare_index(data, name, work), aspects=aspects, holdout=holdout, by=["text"]
        )
    coco, _ = bare_index(data, "coco", work)
    objects, found["coco"] = samples.objects(data), {"class": {}}
    asked = {
        "text": objects["class"].isin(samples.text_queries(objects, test=True)),
        "box": objects.index.isin(samples.box_queries(objects, test=True).index),
    }
    for way, tested in asked.items():
        rows = objects[["file_name", "class", *CORNERS]].assign(split="")
        rows.loc[tested, "split"] = "test"
        found["coco"]["class"] |= evaluated(coco, rows, by=[way])["class"]
    return found


if __name__ == "__main__":
    args = arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        finish({"collections": measure(args.data, args.keep or Path(folder))})
