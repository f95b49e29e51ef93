"""The ONNX file of the default model in both forms: size, memory, speed, and agreement with predict.

Each collection is taught five labels a value. The large photos are small ones enlarged, with grain.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch
from common import finish, rounded, timed
from PIL import Image
from samples import read_table
from tabulating import ROOT

import aspect_fsl
from aspect_fsl.evaluation.stock import Stock
from aspect_fsl.hub.onnx_export import export_onnx
from aspect_fsl.model.bundled import REVISION, TOWER

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

COLUMNS = {
    "specialists/euro-coins": "value",
    "specialists/magnetic-tiles": "defect",
    "specialists/plankton": "kind",
    "specialists/rock-thin-sections": "lithology",
    "specialists/waste": "material",
    "actions": "action",
}
LABELS, COMPARED, ACTIONS, TIMED = 5, 100, 8, 20
MEGAPIXELS = 12
FORMS = {"16 bits": False, "8 bits": True}
# Appended to the manual's example.
PEAKS = """
import re, sys
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6
for path in sys.argv[1:]:
    predict(path)
found = {"peak_mb": peak()}
for path in sys.argv[1:]:
    session.run(None, {"image": np.asarray(Image.open(path).convert("RGB"))})
print(json.dumps(found | {"peak_in_full_mb": peak()}))
"""


def enlarged(path, folder):
    image = Image.open(path).convert("RGB")
    factor = (MEGAPIXELS * 1e6 / image.width / image.height) ** 0.5
    pixels = np.asarray(image.resize([round(factor * side) for side in image.size]))
    grain = np.random.default_rng(0).integers(-8, 9, (*pixels.shape[:2], 1), np.int16)
    file = folder / f"{path.stem}.jpg"
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(file, quality=90)
    return file


def pictures(data, name, work):
    """The labelled ones, their labels, and the others."""
    rows, column = read_table(data, name).sample(frac=1, random_state=0), COLUMNS[name]
    if is_large := name == "actions":
        rows = rows[rows[column].isin(rows[column].unique()[:ACTIONS])]
    given = rows.groupby(column).head(LABELS)
    files = [
        data / name / e for e in (*given.file_name, *rows.drop(given.index).file_name[:COMPARED])
    ]
    files = [enlarged(each, work) for each in files] if is_large else files
    return files[: len(given)], list(given[column].astype(str)), files[len(given) :]


def in_onnx(file, paths, draft):
    """The labels, and the processor's seconds for each picture, decoding included."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file, options)
    metadata = session.get_modelmeta().custom_metadata_map
    labels, size = json.loads(metadata["labels"]), int(metadata["image_size"])
    found, seconds = [], []
    for path in paths:
        start, image = time.process_time(), Image.open(path)
        if draft:
            image.draft(None, (size, size))
        pixels = np.asarray(image.convert("RGB"))
        probabilities, unusual = session.run(["probabilities", "unusual"], {"image": pixels})
        found.append(None if unusual > 0.5 else labels[probabilities.argmax()])
        seconds.append(time.process_time() - start)
    return found, seconds


def peaks(work, paths):
    """Of the manual's example in a fresh process, and then with each picture decoded in full."""
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/onnx.md").read_text(), re.DOTALL)[1]
    (work / "photo.jpg").write_bytes(paths[0].read_bytes())
    words = [sys.executable, "-c", example + PEAKS, *paths]
    return json.loads(subprocess.check_output(words, cwd=work).splitlines()[-1])


@torch.no_grad()
def stock_ms(paths):
    stock, seconds = Stock(TOWER, REVISION), []
    for path in paths:
        start = time.process_time()
        pixels = stock._processor(Image.open(path).convert("RGB"), return_tensors="pt")
        stock._model.get_image_features(**pixels)
        seconds.append(time.process_time() - start)
    return 1000 * median(seconds)


def same(first, second):
    return sum(one == other for one, other in zip(first, second, strict=True))


def measure(data, name, work):
    given, labels, others = pictures(data, name, work)
    model, file = aspect_fsl.fit(given, labels, unlabelled=others), work / "defects.onnx"
    predicted = [each["label"] for each in model.predict(others)]
    quick = [each["label"] for each in model.predict(others, precision="auto")]
    found = {"pictures": len(others), "auto_as_predict": same(quick, predicted)}
    for form, int8 in FORMS.items():
        export_seconds = timed(export_onnx, model, file, int8)[1]
        own, seconds = in_onnx(file, others, draft=True)
        found[form] = {
            "mb": file.stat().st_size / 1e6,
            "export_seconds": export_seconds,
            "ms": 1000 * median(seconds),
            "as_predict": same(own, predicted),
        }
        if name == "actions":
            found[form]["in_full_as_predict"] = same(in_onnx(file, others, False)[0], predicted)
            found[form] |= peaks(work, others[:3])
    found["stock_ms"] = stock_ms(others[:TIMED])
    print(name, found := rounded(found, 1), file=sys.stderr)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as folder:
        collections = {name: measure(data, name, Path(folder)) for name in COLUMNS}
    finish({"onnxruntime": onnxruntime.__version__, "collections": collections})
