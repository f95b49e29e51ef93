"""The ONNX file gives what the model gives."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import onnx_ir as ir
import pytest
import torch
from PIL import ExifTags, Image
from towers import write_tower
from toys import COLOURS, SIZES, small_model, toy

import aspect_fsl
from aspect_fsl import AspectCTMConfig, AspectCTMModel, InputError
from aspect_fsl.data.outputs import staged_output
from aspect_fsl.hub.onnx_export import export_onnx
from aspect_fsl.hub.onnx_resizing import prepend_resizing
from aspect_fsl.hub.onnx_weights import quantise, stored_bytes
from aspect_fsl.model.bundled import REVISION, TOWER
from aspect_fsl.model.images import read_pixels
from aspect_fsl.model.towers import describe

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

PAGE = (Path(__file__).parents[2] / "docs/onnx.md").read_text("utf-8")
COMMANDS, EXAMPLE = (re.search(rf"```{e}\n(.*?)```", PAGE, re.DOTALL)[1] for e in ("sh", "python"))
HEADER = '<ir_version: 10, opset_import: ["": 21]>'


def started(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    source = ir.to_proto(model).SerializeToString() if isinstance(model, ir.Model) else model
    return onnxruntime.InferenceSession(source, options)


def labels_of(session):
    return json.loads(session.get_modelmeta().custom_metadata_map["labels"])


def taught(toys, model, word=0, **options):
    """From a word of the toys' file names: 0 is the colour, and 1 the size."""
    files = sorted(toys.glob("images/*-0-?.png"))
    labels = [each.name.split("-")[word] for each in files]
    more = sorted(toys.glob("images/*-[12]-?.png"))
    return aspect_fsl.fit(files, labels, unlabelled=more, model=model, **options)


def new_pictures(toys):
    files = sorted(toys.glob("images/*-4-0.png"))
    noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    return [*(np.asarray(Image.open(each)) for each in files), noise]


@torch.no_grad()
def check_outputs(model, file, pictures, tolerance=2e-3):
    """Gives their names."""
    session = started(file)
    names = [each.name for each in session.get_outputs()]
    expected = model.outputs(model.embed(model.image_processor()(pictures).pixel_values))
    assert set(names) == set(expected)
    found = zip(*(session.run(names, {"image": each}) for each in pictures), strict=True)
    for name, own in zip(names, found, strict=True):
        np.testing.assert_allclose(own, expected[name], atol=tolerance, strict=True, err_msg=name)
    return names


@pytest.fixture(scope="module")
def exported(toys, _joined, tmp_path_factory):
    """A model that is built as the default one is, and its file. Toys on the right are strays to it."""
    files, more = (sorted(toys.glob(f"images/*-left-{e}-?.png")) for e in ("[01]", "[234]"))
    names = {"red": "rød", "green": 7, "blue": "none of these"}
    labels = [names[each.name.split("-")[0]] for each in files]
    model = aspect_fsl.fit(files, labels, unlabelled=more, model=_joined)
    export_onnx(model, file := tmp_path_factory.mktemp("onnx") / "defects.onnx")
    return model, file


def test_the_file_gives_the_models_outputs(exported, toys):
    assert check_outputs(*exported, new_pictures(toys)) == ["probabilities", "unusual", "vector"]


def test_the_manuals_example_gives_the_labels_of_predict(exported, toys, tmp_path, monkeypatch):
    model, file = exported
    monkeypatch.chdir(tmp_path)
    shutil.copy(file, ".")
    Image.open(toy(toys, size="large")).resize((640, 640)).save("photo.jpg")
    exec(EXAMPLE, example := {})
    paths = ["photo.jpg", toy(toys, "green"), toy(toys, "blue"), toy(toys, side="right")]
    assert list(map(example["predict"], paths)) == ["rød", 7, None, None]
    assert [each["label"] for each in model.predict(paths)] == ["rød", 7, None, None]


def test_the_file_stands_alone_and_names_no_path(exported):
    file = exported[1]
    assert list(file.parent.iterdir()) == [file]
    assert {node.domain for node in ir.load(file).graph} == {""}
    for path in (sys.prefix, Path(aspect_fsl.__file__).parent, file.parents[1], '.py"'):
        assert os.fsencode(path) not in file.read_bytes()


@pytest.mark.parametrize("squeezed", [False, True])
@pytest.mark.parametrize(
    "sides",
    [
        *[(32, 32), (1, 1), (3, 2), (32, 9), (9, 32), (32, 90), (47, 31), (1500, 2000)],
        # The shorter side is scaled to 2.5 and to 3.5, which Python rounds to even numbers.
        *[(5, 64), (64, 7)],
        *[(1, 5000), (5000, 1), (5000, 20), (100_000, 3)],
    ],
    ids=str,
)
def test_a_picture_of_any_size_is_resized_as_the_package_does(sides, squeezed):
    config = AspectCTMConfig(image_size=32, background=(250, 120, 3))
    config.squeezed, shape = squeezed, f"float[1, 32, 32, {3 + 3 * squeezed}]"
    model = ir.from_onnx_text(f"{HEADER} g ({shape} x) => ({shape} y) {{ y = Identity(x) }}")
    prepend_resizing(model.graph, config)
    rng = np.random.default_rng(0)
    coarse = Image.fromarray(rng.integers(0, 256, (40, 40, 3), np.uint8))
    picture = np.asarray(coarse.resize(sides[::-1], Image.Resampling.NEAREST))
    found = started(model).run(None, {"image": picture})[0][0]
    gaps = abs(found - read_pixels(picture, 32, config.background, squeezed))
    # Older releases of Pillow always scale the width first, and so round and clip otherwise.
    if sides[0] <= max(32, sides[1]) or int(Image.__version__.split(".")[0]) >= 13:
        assert gaps.max() <= 1
        assert gaps.mean() < 0.02
    assert gaps.mean() < 1


@pytest.mark.parametrize(("int8", "share", "error"), [(False, 0.52, 1e-4), (True, 0.29, 0.02)])
@pytest.mark.parametrize(
    ("layer", "given", "shape"),
    [("MatMul", (5, 200), (200, 128)), ("Conv", (1, 64, 4, 4), (64, 64, 3, 3))],
)
def test_weights_take_fewer_bytes_and_give_almost_the_same(layer, given, shape, int8, share, error):
    rng = np.random.default_rng(0)
    weights, inputs = (rng.normal(size=each).astype(np.float32) for each in (shape, given))
    weights[0] = 0
    outputs = ", ".join("?" * len(given))
    text = f"{HEADER} g (float{list(given)} x) => (float[{outputs}] y) {{ y = {layer}(x, w) }}"
    model = ir.from_onnx_text(text, initializers=[ir.tensor(weights, name="w")])
    expected = started(model).run(None, {"x": inputs})[0]
    quantise(model.graph, in_bytes=list(model.graph) if int8 else [])
    found = started(model).run(None, {"x": inputs})[0]
    assert stored_bytes(model.graph) < share * weights.nbytes
    assert np.linalg.norm(found - expected) < error * np.linalg.norm(expected)


def test_a_model_that_was_not_taught_gives_plain_vectors_also_in_8_bits(toys, tmp_path):
    model = small_model(backbone="cnn4", pooling="none")
    export_onnx(model, file := tmp_path / "plain.onnx", int8=True)
    assert check_outputs(model, file, new_pictures(toys), tolerance=0.05) == ["vector"]
    assert labels_of(started(file)) == []
    assert file.stat().st_size < 1.6 * sum(each.numel() for each in model.backbone.parameters())


def test_what_cannot_be_exported_is_refused_and_the_old_file_stays(exported, tmp_path, monkeypatch):
    with staged_output(file := tmp_path / "old.onnx") as earlier:
        earlier.write_text("old")
    model, aspect = small_model(backbone="cnn4", pooling="none"), exported[0].taught_aspect()
    with pytest.raises(InputError, match="is a folder; name a file"):
        export_onnx(model, tmp_path)
    with pytest.raises(InputError, match="taught one, two; name one"):
        export_onnx(exported[0].with_taught({"one": aspect, "two": aspect}), file)
    with pytest.raises(InputError, match=r"bfloat16; load it in torch\.float32"):
        export_onnx(small_model().bfloat16(), file)
    monkeypatch.setattr("aspect_fsl.hub.onnx_export.MOST_BYTES", 1000)
    with pytest.raises(InputError, match="over the 2 GB"):
        export_onnx(model, file)
    model.backbone.register_forward_pre_hook(lambda _, given: given if given[0].sum() else None)
    with pytest.raises(
        InputError, match=r"cannot write this model, with the backbone cnn4.*choose"
    ):
        export_onnx(model, file)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["views", "trained", "CLIP", "Dinov2", "Dinov2 alone"])
def test_every_kind_of_encoder_is_exported(kind, toys, request, tmp_path):
    if kind == "views":
        base = small_model(views=3)
    elif kind == "trained":
        base = AspectCTMModel.from_pretrained(request.getfixturevalue("trained"))
    else:
        tower = describe(write_tower(tmp_path / "tower", kind.split()[0]))
        # Position embeddings that are large enough to be quantised, and are shrunk, as DINOv2's own are.
        tower["vision"] |= {"image_size": 200}
        own = {"backbone": tower["name"]} if "alone" in kind else {"squeezed": True}
        base = small_model(tower=tower, **own)
    export_onnx(model := taught(toys, base), file := tmp_path / "model.onnx")
    check_outputs(model, file, new_pictures(toys))


@pytest.mark.slow
def test_ordered_values_add_a_position(toys, tmp_path):
    model = taught(toys, small_model(), word=1, values=list(SIZES), ordered=True)
    export_onnx(model, file := tmp_path / "model.onnx")
    assert "position" in check_outputs(model, file, new_pictures(toys))
    assert labels_of(started(file)) == list(SIZES)


@pytest.mark.slow
@pytest.mark.parametrize(
    "way", ["plain", "name", "values", "examples", "groups", "marks", "triplets"]
)
def test_every_kind_of_saved_aspect_is_exported(way, spoken, toys, tmp_path):
    red, green, blue = ([f"{colour}-{size}-left-0-0.png" for size in SIZES] for colour in COLOURS)
    options = {
        "name": {"aspect": "colour"},
        "values": {"values": list(COLOURS), "applies_to": "left"},
        "examples": {"examples": [red[0], green[0], blue[0]]},
        "groups": {"groups": [red, green, blue]},
        "marks": {"query": red[0], "like": red[1:], "dislike": green},
        "triplets": {"triplets": [(*red[:2], e) for e in green] + [(*blue[:2], e) for e in red]},
    }
    if way in options:
        spoken.define("mine", **options[way])
    model = spoken.as_model("mine" if way in options else None)
    export_onnx(model, file := tmp_path / "model.onnx")
    check_outputs(model, file, new_pictures(toys))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_the_manuals_example_runs_without_torch(published, toys, tmp_path, monkeypatch, command):
    published("timm/resnet18.a1_in1k")
    published(TOWER, "config.json", "tokenizer.json", "tokenizer_config.json", revision=REVISION)
    monkeypatch.chdir(tmp_path)
    venv.create("bare", with_pip=True)
    install = shlex.split(re.search(r"`(pip install .*?)`", PAGE)[1])
    subprocess.run(["bare/bin/python", "-m", *install, "--quiet"], check=True)

    # The side is seen only if the picture is turned upright.
    files = sorted(toys.glob("images/*-0-0.png"))
    labels = ["{0} {2}".format(*each.name.split("-")) for each in files]
    model = aspect_fsl.fit(files, labels, unlabelled=sorted(toys.glob("images/*-[12]-0.png")))
    model.save_pretrained("defects")
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 3
    Image.open(files[0]).resize((3500, 3500)).rotate(180).save("photo.jpg", exif=exif)
    paths = ["photo.jpg", *map(str, sorted(toys.glob("images/*-4-0.png")))]
    expected = [each["label"] for each in model.predict(paths)]
    assert len(set(expected)) >= 6

    for line in COMMANDS.splitlines():
        command(*shlex.split(line)[1:])
    assert Path("small.onnx").stat().st_size < 150e6
    report = "import importlib.util, sys; assert not importlib.util.find_spec('torch'); "
    report += "print(json.dumps([[*map(predict, sys.argv[1:])], open('/proc/self/status').read()]))"
    for name, may_differ in (("defects.onnx", 0), ("small.onnx", 1)):
        code = EXAMPLE.replace("defects.onnx", name) + report
        printed = subprocess.check_output(["bare/bin/python", "-I", "-c", code, *paths])
        found, status = json.loads(printed.splitlines()[-1])
        assert sum(a != b for a, b in zip(found, expected, strict=True)) <= may_differ
        assert 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 600e6
