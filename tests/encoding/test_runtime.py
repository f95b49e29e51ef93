import os
import shutil
import subprocess
import sys

import pytest
import torch
from torch.nn import functional as F
from towers import write_tower
from transformers import pipeline

from aspect_fsl import AspectCTMModel, build_index, classify
from aspect_fsl.encoding import openvino_tower
from aspect_fsl.encoding.runtime import Runtime
from aspect_fsl.ingest.backbone import default_over
from aspect_fsl.model.bundled import REVISION, TOWER
from aspect_fsl.regions import WINDOW_BOXES
from aspect_fsl.stores.batch import WINDOWS

pytestmark = pytest.mark.slow
PIXELS = torch.randint(256, (3, 32, 32, 6), generator=torch.Generator().manual_seed(0)).byte()
# It refuses and notes every attempt to look up or to reach a host, in forked processes too.
WATCHED = """
import sys
def watch(event, details):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        with open("attempts", "a") as file:
            print(event, details, file=file)
        raise OSError("not in this test")
sys.addaudithook(watch)
from aspect_fsl_cli.main import app, run
assert not run(app, ["index", "photos", "--output", "index"])
assert "openvino" in sys.modules and not sys.modules.get("openvino_telemetry")
assert not run(app, ["search", "index", "photos/red-large-left-0-0.png", "--box=0,0,0.5,1", "--text=red"])
"""


@pytest.fixture
def eager(monkeypatch, tmp_path):
    """Even a tiny tower goes to OpenVINO."""
    monkeypatch.setattr("aspect_fsl.encoding.runtime.LEAST_WORK", 1)
    monkeypatch.setattr("aspect_fsl.encoding.runtime.FORMS", {"auto": ["fp32", "int8"]})
    monkeypatch.setenv("ASPECT_FSL_CACHE", str(tmp_path / "cache"))


def started(model):
    (runtime := Runtime(model, "auto")).expect(1)
    return runtime


@pytest.mark.parametrize("form", ["fp32", "int8"])
@pytest.mark.parametrize("kind", ["Siglip", "CLIP", "Dinov2"])
@torch.no_grad()
def test_openvino_gives_what_torch_does(eager, random_backbone, tmp_path, monkeypatch, kind, form):
    monkeypatch.setattr("aspect_fsl.encoding.runtime.FORMS", {"auto": [form]})
    monkeypatch.setattr("aspect_fsl.ingest.backbone.has_text", lambda tower: False)
    model = default_over(write_tower(tmp_path / "tower", kind), 32).eval()
    boxes = WINDOW_BOXES if model.config.has_regions else ()
    runtime = started(model)
    assert runtime.compiled.form == form
    (ours, windows), (theirs, wanted) = (
        runtime(PIXELS, boxes),
        Runtime(model, "fp32")(PIXELS, boxes),
    )
    assert F.cosine_similarity(ours[:, -32:], theirs[:, -32:]).min() > 0.995
    assert not boxes or F.cosine_similarity(windows, wanted, dim=2).min() > 0.995


def test_batches_run_side_by_side_and_a_query_gets_all_threads(eager, worded, monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    model, streams = AspectCTMModel.from_pretrained(worded), []
    for in_bulk in (True, False):
        (runtime := Runtime(model, "auto")).expect(1, in_bulk)
        streams.append(runtime.compiled._net.get_property("NUM_STREAMS"))
    assert streams == [min(2, os.cpu_count()), 1]


@pytest.mark.parametrize("kind", ["bin", "xml", "safetensors"])
def test_it_converts_once_and_again_if_that_is_damaged(eager, worded, tmp_path, capsys, kind):
    model = AspectCTMModel.from_pretrained(worded)

    def converts():
        assert started(model).compiled
        return "Fitting" in capsys.readouterr().err

    assert [converts(), converts()] == [True, False]
    (file,) = tmp_path.glob(f"cache/runtimes/*/*.{kind}")
    os.truncate(file, 100)
    assert [converts(), converts()] == [True, False]


def test_torch_takes_over_if_openvino_fails(eager, worded, monkeypatch):
    monkeypatch.setattr("aspect_fsl.encoding.openvino_tower.LEAST_COSINE", 2)
    with pytest.warns(UserWarning, match="OpenVINO cannot run the model.*torch does"):
        assert started(AspectCTMModel.from_pretrained(worded)).compiled is None


def test_a_form_that_the_cpu_cannot_run_leaves_the_others(eager, worded, monkeypatch, capsys):
    monkeypatch.setitem(openvino_tower.FORMS, "int8", {"INFERENCE_PRECISION_HINT": "i4"})
    model = AspectCTMModel.from_pretrained(worded)
    assert [started(model).compiled.form for _ in range(2)] == ["fp32"] * 2
    assert capsys.readouterr().err.count("Fitting") == 1


@pytest.mark.parametrize(("in_torch", "chosen"), [(0.9, None), (1.1, None), (1.3, "int8")], ids=str)
def test_torch_stays_unless_openvino_is_clearly_faster(
    eager, worded, monkeypatch, capsys, in_torch, chosen
):
    def seconds(net, inputs):
        return {"fp32": 2, "int8": 1}[net.form] if hasattr(net, "form") else in_torch

    monkeypatch.setattr("aspect_fsl.encoding.runtime.FORMS", {"auto": ["torch", "fp32", "int8"]})
    monkeypatch.setattr(openvino_tower, "_timed", seconds)
    model = AspectCTMModel.from_pretrained(worded)
    assert [getattr(started(model).compiled, "form", None) for _ in range(2)] == [chosen] * 2
    assert capsys.readouterr().err.count("Fitting") == 1


def test_the_pipeline_and_classify_start_openvino_once_it_pays(eager, worded, toys, monkeypatch):
    model, files = (
        AspectCTMModel.from_pretrained(worded),
        sorted(toys.glob("images/*.png"))[::7][:6],
    )
    work, seen = sum(each.numel() for each in model.tower.parameters()), []
    monkeypatch.setattr("aspect_fsl.encoding.runtime.LEAST_WORK", 6 * work)
    monkeypatch.setattr("aspect_fsl.encoding.runtime.FORMS", {"auto": ["fp32"]})
    run = openvino_tower.Compiled.__call__
    openvino_tower.compiled(model.tower, model.config.image_size, ["fp32"], 1, None)

    def spy(net, pixels, shares):
        # One picture is the check at each start.
        seen.extend([len(pixels)] * (len(pixels) > 1))
        return run(net, pixels, shares)

    monkeypatch.setattr(openvino_tower.Compiled, "__call__", spy)
    # Each model counts the pictures that it has been given.
    matcher = pipeline("aspect-matching", model=str(worded), device="cpu")
    task = {"query": files[0], "candidates": files[1:3], "examples": []}
    before, _ = matcher(task), classify(files[:5], model=model, aspect="colour", device="cpu")
    assert seen == []
    after, _ = matcher(task), classify(files, model=model, aspect="colour", device="cpu")
    assert seen == [3, 6]
    assert after == [pytest.approx(each, rel=0.05) for each in before]


def test_only_a_model_that_was_not_trained_leaves_fp32(worded):
    model = AspectCTMModel.from_pretrained(worded)
    assert Runtime(model).precision == "auto"
    model.config.provenance = {"results": {}}
    assert Runtime(model).precision == "fp32"


def test_an_index_mixes_runtimes(eager, worded, toys, tmp_path, monkeypatch, encoded):
    monkeypatch.setattr("aspect_fsl.encoding.runtime.FORMS", {"auto": ["int8"]})
    folder = shutil.copytree(toys / "images", tmp_path / "photos")
    build_index(folder, tmp_path / "index", model=worded)
    assert list(tmp_path.glob("cache/runtimes/*/int8.xml"))
    monkeypatch.setenv("ASPECT_FSL_RUNTIME", "torch")
    (folder / "copy.png").write_bytes((folder / "red-large-left-0-0.png").read_bytes() + b"\0")
    encoded.clear()
    index = build_index(folder, tmp_path / "index")
    assert encoded == [1]
    hits = index.search("copy.png", top_k=2)
    assert [hit["file_name"] for hit in hits] == ["copy.png", "red-large-left-0-0.png"]
    assert len(list(tmp_path.glob(f"index/embeddings-*-{WINDOWS}-*.bin"))) == 1


def test_indexing_and_searching_open_no_connection(published, toys, tmp_path):
    published("timm/resnet18.a1_in1k")
    published(TOWER, "config.json", "tokenizer.json", "tokenizer_config.json", revision=REVISION)
    (tmp_path / "photos").mkdir()
    for file in sorted(toys.glob("images/*-large-*.png")):
        shutil.copy(file, tmp_path / "photos")
    # Libraries keep quiet under these, and a user has none of them set.
    quiet = ("CI", "HF_HUB_DISABLE_TELEMETRY", "HF_UPDATE_DOWNLOAD_COUNTS")
    own = {key: each for key, each in os.environ.items() if key not in quiet}
    own |= {"HOME": str(tmp_path), "ASPECT_FSL_CACHE": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", WATCHED], cwd=tmp_path, env=own, check=True)
    assert list(tmp_path.glob("cache/runtimes/*/*"))
    assert [file.read_text() for file in tmp_path.glob("attempts")] == []
