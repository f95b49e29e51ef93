"""Search by text and by a box, which read an index's regions, beside the simple methods."""

import tempfile
from pathlib import Path

import samples
from common import finish
from photos import PHOTOS, arguments, evaluated

from aspect_fsl import build_index, default_model
from aspect_fsl.data.joining import CORNERS


def measure(data, work):
    model, found = default_model(), {}
    for name, aspects in PHOTOS.items():
        build_index(data / name, work / name, model=model, regions=True)
        holdout = "product" if name == "grocery" else None
        rows = samples.read_table(data, name)
        found[name] = evaluated(work / name, rows, aspects=aspects, holdout=holdout, by=["text"])
    build_index(data / "coco", work / "coco", model=model)
    objects, found["coco"] = samples.objects(data), {"class": {}}
    asked = {
        "text": objects["class"].isin(samples.text_queries(objects, test=True)),
        "box": objects.index.isin(samples.box_queries(objects, test=True).index),
    }
    for way, tested in asked.items():
        rows = objects[["file_name", "class", *CORNERS]].assign(split="")
        rows.loc[tested, "split"] = "test"
        found["coco"]["class"] |= evaluated(work / "coco", rows, by=[way])["class"]
    return found


if __name__ == "__main__":
    args = arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        finish({"collections": measure(args.data, args.keep or Path(folder))})
