"""The seconds that teaching and handing on take, through Python, the command and HTTP."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import torch
from common import finish, rounded, timed
from fastapi.testclient import TestClient
from large_index import large_index
from photos import arguments, bare_index
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, SiglipVisionModel
from transformers.image_utils import load_image

from aspect_fsl import AspectCTMModel, Index, fit
from aspect_fsl.aspects.fitting import taught_aspect
from aspect_fsl.encoding.devices import resolve_precision
from aspect_fsl.model.bundled import REVISION, TOWER
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.served import ServedIndex
from aspect_fsl.web.explorer import service
from aspect_fsl.web.guard import Access
from aspect_fsl.web.opening import Opening

LABELS, PREDICTED, MANY = 100, 100, 100_000


def usual(work, *args, **options):
    """The median of five calls, after one that does not count."""
    return median([timed(work, *args, **options)[1] for _ in range(6)][1:])


def command(*words):
    call = [sys.executable, "-m", "aspect_fsl_cli", *map(str, words)]
    return timed(subprocess.run, call, check=True, capture_output=True)[1]


def fitting(path, labels):
    """Apart from encoding, by the number of unlabelled pictures."""
    with Collection.at(path, None).now() as now:
        embeddings = now.stored(np.array(now.view.find_all(list(labels.index))))
        given = list(labels[:LABELS])
        return {
            more: usual(
                taught_aspect, now.reader, embeddings[: LABELS + more], given + [None] * more, "it"
            )
            for more in (0, 200, len(labels) - LABELS)
        }


@torch.no_grad()
def vectors(tower, processor, files):
    batches = (list(map(load_image, files[at : at + 8])) for at in range(0, len(files), 8))
    pixels = (processor(each, return_tensors="pt").pixel_values for each in batches)
    return torch.cat([tower(e.to(tower.dtype)).pooler_output for e in pixels]).float().numpy()


def stock(known, labels, files):
    """Pictures a second of transformers and scikit-learn, by precision."""
    processor = AutoImageProcessor.from_pretrained(TOWER, revision=REVISION)
    fitted, found = None, {}
    for precision in ("auto", "fp32"):
        is_half = resolve_precision(precision, torch.device("cpu")) == "bf16"
        dtype = torch.bfloat16 if is_half else torch.float32
        tower = SiglipVisionModel.from_pretrained(TOWER, revision=REVISION, dtype=dtype)
        fitted = fitted or LogisticRegression().fit(
            vectors(tower, processor, known[:16]), labels[:16]
        )
        seconds = timed(vectors, tower, processor, files)
        found[precision] = len(files) / (seconds[1] + timed(fitted.predict, seconds[0])[1])
    return found


def predicting(files, labels, work):
    known, new = files[:LABELS], files[-PREDICTED:]
    model, first = timed(fit, known, labels[:LABELS], unlabelled=files[LABELS:])
    found = {"fit": first, "save": timed(model.save_pretrained, folder := work / "model")[1]}
    found["megabytes"] = sum(each.stat().st_size for each in folder.iterdir()) / 1e6
    model, found["load"] = timed(AspectCTMModel.from_pretrained, folder)
    rates = {}
    for precision in ("fp32", "auto"):
        model.predict(new, precision=precision)
        rates[precision] = len(new) / timed(model.predict, new, precision=precision)[1]
    found["one"] = usual(model.predict, new[0])
    found["command"] = command("classify", new[0], "--model", folder)
    return found | {"ours": rates, "stock": stock(known, list(labels), new)}


def in_an_index(path, labels, upload):
    index = Index(path)
    found = {"first": usual(index.suggest), "define": usual(index.define, "tried", labels=labels)}
    found["next"] = usual(index.suggest, "tried")
    found["label"] = timed(index.label, "tried")[1]
    found["command"] = command("suggest", path, "--aspect", "tried")
    (served := ServedIndex(path)).prepare()
    with TestClient(service(Opening(served), Access()), "http://127.0.0.1") as client:
        # Other bytes each time, since the service remembers its last uploads.
        uploads = (upload + bytes(count) for count in range(99))

        def post(route, **body):
            client.post(route, **body).raise_for_status()

        found["http"] = usual(post, "/suggest", json={"aspect": "tried"})
        for route in ("predict", "vectors"):
            found[route] = usual(
                lambda own: post(own, files={"pictures": next(uploads)}, data={"aspect": "tried"}),
                f"/{route}",
            )
    return found


if __name__ == "__main__":
    args = arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        keep = args.keep or Path(folder)
        path, rows = bare_index(args.data, "actions", keep)
        labels = rows.sample(frac=1, random_state=0).set_index("file_name").action
        files = [str(args.data / "actions" / each) for each in labels.index]
        found = {"fitting": fitting(path, labels), "model": predicting(files, labels, Path(folder))}
        large, upload = large_index(args.data, keep, MANY), Path(files[0]).read_bytes()
        hues = Index(large).predict(names := [f"{e:07}.jpg" for e in range(LABELS)], aspect="hue")
        given = {name: each["label"] for name, each in zip(names, hues, strict=True)}
        # Copies, since an index would keep what one run has derived for the next.
        small, large = (shutil.copytree(each, Path(folder, each.name)) for each in (path, large))
        found["index"] = {
            len(labels): in_an_index(small, labels[:LABELS].to_dict(), upload),
            MANY: in_an_index(large, given, upload),
        }
    finish(rounded(found))
