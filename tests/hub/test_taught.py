"""`fit`, and what it gives as a model of the Hub."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import datasets
import evaluate
import numpy as np
import pandas as pd
import pytest
import torch
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from PIL import Image
from toys import COLOURS, SIZES
from transformers import AutoModelForImageClassification, pipeline
from visitors import fresh_process, snippets

from aspect_fsl import AspectCTMModel, InputError, build_index, classify, fit
from aspect_fsl.model.bundled import REVISION, TOWER


def part(files, place):
    return [each.name.split("-")[place] for each in files]


def labels_of(predictions):
    return [each["label"] for each in predictions]


@pytest.fixture(scope="module")
def known(toys):
    return sorted(toys.glob("images/*-0-0.png"))


@pytest.fixture(scope="module")
def new(toys):
    return sorted(toys.glob("images/*-1-1.png"))


@pytest.fixture
def model(known, worded, toys):
    return fit(known, part(known, 1), unlabelled=toys / "images", name="Size", model=worded)


@pytest.fixture
def saved(model, tmp_path):
    model.save_pretrained(tmp_path / "sizes")
    return str(tmp_path / "sizes")


@pytest.fixture(scope="module")
def dataset(known):
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=sorted(COLOURS))}
    columns = {"image": list(map(str, known)), "label": part(known, 0)}
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def test_it_predicts_and_encodes_the_aspect_that_the_labels_show(model, new):
    assert np.mean(np.array(labels_of(model.predict(new))) == part(new, 1)) > 0.85
    vectors, same = model.encode(new), np.equal.outer(*[np.array(part(new, 1), object)] * 2)
    gaps = np.square(vectors[:, None] - vectors).sum(axis=2)
    assert len(vectors) == len(new)
    assert vectors.shape[1] <= 256
    assert gaps[same].mean() < gaps[~same].mean() / 2
    assert model.predict(new[0]) == model.predict(new[:1])[0]
    assert (model.encode(new[0]) == model.encode(new[:1])[0]).all()


def test_one_picture_for_each_value_is_enough_and_the_given_model_stays_untaught(
    worded, known, new
):
    base, few = AspectCTMModel.from_pretrained(worded), known[::6]
    model = fit(few, part(few, 0), model=base)
    assert labels_of(model.predict(new)) == part(new, 0)
    model.double()
    assert (base.taught, base.dtype, base.tower.net.dtype) == ({}, torch.float32, torch.float32)
    with pytest.raises(InputError, match="taught no aspect"):
        base.predict(new)


@pytest.mark.parametrize(
    "form", ["dataset", "splits", "columns", "pil", "arrays", "folders", "table"]
)
def test_pictures_and_labels_come_in_any_form(form, dataset, known, new, worded, toys, tmp_path):
    for file in known:
        (folder := tmp_path / file.name.split("-")[0]).mkdir(exist_ok=True)
        shutil.copy(file, folder)
    opened, colours = list(map(Image.open, known)), part(known, 0)
    # Its labels are all wrong, and must not count.
    test = dataset.map(lambda row: {"label": (row["label"] + 1) % 3})
    given = {
        "dataset": [dataset.shuffle(0).with_format("numpy")],
        "splits": [datasets.DatasetDict(train=dataset, test=test)],
        "columns": [dataset["image"], dataset["label"]],
        "pil": [iter(opened), iter(colours)],
        "arrays": [np.stack(opened), np.array(colours)],
        "folders": [tmp_path],
        "table": [toys, "Colour"],
    }
    assert labels_of(fit(*given[form], model=worded).predict(new)) == part(new, 0)


def test_a_data_set_and_its_column_are_predicted_and_classified(dataset, known, worded):
    model = fit(dataset, model=worded)
    for pictures in (dataset, dataset["image"]):
        assert model.predict(pictures) == model.predict(known)
        assert labels_of(classify(pictures, dataset, model=worded)) == part(known, 0)
        assert classify(pictures, model=model) == model.predict(known)


def test_a_transform_is_never_passed_over(dataset, model, worded, tmp_path):
    changed = dataset.with_transform(lambda rows: rows)
    for use in (
        partial(fit, model=worded),
        model.predict,
        lambda given: model.encode(given["image"]),
        partial(build_index, output=tmp_path / "index", model=worded),
    ):
        with pytest.raises(InputError, match="has a transform"):
            use(changed)


def test_numbers_stay_numbers_and_none_is_no_label(known, new, worded):
    numbers = {"blue": 10, "green": 2, "red": 0}
    labels = [None if "small" in e.name else numbers[e.name.split("-")[0]] for e in known]
    model = fit(known, labels, model=worded)
    assert labels_of(model.predict(new)) == [numbers[each] for each in part(new, 0)]
    assert model.config.id2label == {0: "0", 1: "2", 2: "10"}


def test_none_of_these_and_strays_get_no_label(toys, known, new, worded):
    labels = [each.replace("green", "None of these") for each in part(known, 0)]
    found = fit(known, labels, model=worded).predict(new)
    assert labels_of(found) == [None if each == "green" else each for each in part(new, 0)]
    some = sorted(toys.glob("images/[br]*.png"))
    model, stray = fit(some, part(some, 2), model=worded), toys / "images/green-large-left-0-0.png"
    assert model.predict(stray) == {"label": None, "score": 0}
    scores = [
        each["score"]
        for each in pipeline(
            "image-classification", model=model, image_processor=model.image_processor()
        )(str(stray))
    ]
    assert scores == pytest.approx([0.5, 0.5], abs=0.01)


def test_ordered_values_give_a_position(known, new, worded, toys):
    options = {"values": list(SIZES), "ordered": True, "unlabelled": toys, "model": worded}
    positions = [each["position"] for each in fit(known, part(known, 1), **options).predict(new)]
    assert np.corrcoef(positions, list(map(SIZES.get, part(new, 1))))[0, 1] > 0.9


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a", "b"], {}, "3 pictures but 2 labels"),
        (["a", "A", " a"], {}, "only one value, 'a'"),
        ([None, "", np.nan], {}, "No picture has a value"),
        (None, {}, "labels as a list"),
        (np.eye(3), {}, "one-hot"),
        ("abc", {}, "labels as a list"),
        (["a", "b", "c"], {"ordered": True}, "need their order"),
        (["a", "b", "c"], {"ordered": True, "values": ["a", "b"]}, "'c' has no place"),
    ],
)
def test_a_mistake_is_named_before_a_model_is_loaded(known, labels, options, message):
    with pytest.raises(InputError, match=message):
        fit(known[:3], labels, model="no such folder", **options)


def test_a_table_with_several_columns_must_name_one(toys, worded):
    with pytest.raises(InputError, match="has the columns colour, size, side, session"):
        fit(toys, model=worded)


def test_it_is_saved_pushed_and_loaded_whole(hub, model, saved, new, toys):
    model.push_to_hub("user/sizes")
    AspectCTMModel.from_pretrained(saved).push_to_hub("user/again")
    for name in (saved, "user/sizes", "user/again"):
        loaded = AutoModelForImageClassification.from_pretrained(name)
        assert loaded.predict(new) == model.predict(new)
        assert (loaded.encode(new) == model.encode(new)).all()
    files = hub.files("user/again")
    assert b'repo_id = "user/again"' in files["README.md"]
    for secret in (str(toys.parent.parent), "-0-0.png"):
        assert not any(secret.encode() in each for each in files.values())


def test_a_damaged_or_missing_aspect_is_named(saved, tmp_path):
    file = tmp_path / "sizes/aspects.safetensors"
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match="are damaged"):
        AspectCTMModel.from_pretrained(saved)
    file.unlink()
    with pytest.raises(InputError, match=r"lacks aspects\.safetensors"):
        AspectCTMModel.from_pretrained(saved)


def test_saving_leaves_nothing_of_an_earlier_model_and_replaces_no_foreign_file(
    saved, model, known, worded, tmp_path
):
    fit(known, part(known, 0), name="hue", model=worded).save_pretrained(saved)
    assert "# hue" in (tmp_path / "sizes/README.md").read_text()
    AspectCTMModel.from_pretrained(worded).save_pretrained(saved)
    assert not (tmp_path / "sizes/aspects.safetensors").exists()
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match=r"holds README\.md"):
        model.save_pretrained(tmp_path)


def test_the_pipelines_agree_with_it_and_ask_for_no_trust(saved, model, new, worded, monkeypatch):
    asked = []
    monkeypatch.setattr("builtins.input", lambda text: asked.append(text) or "n")
    files = list(map(str, new))
    best = [each[0] for each in pipeline("image-classification", model=saved)(files, batch_size=4)]
    assert best == [e | {"score": pytest.approx(e["score"], abs=1e-3)} for e in model.predict(new)]
    vectors = np.concatenate(pipeline("image-feature-extraction", model=saved)(files))
    assert vectors == pytest.approx(model.encode(new), abs=1e-2)
    plain = pipeline("image-feature-extraction", model=str(worded))(files[0], pool=True)
    assert plain[0] == pytest.approx(
        AspectCTMModel.from_pretrained(worded).encode(new[0]), abs=1e-4
    )
    assert asked == []


def test_evaluates_evaluator_scores_it(dataset, worded, tmp_path):
    class Accuracy(evaluate.Metric):
        def _info(self):
            number = datasets.Value("int32")
            features = datasets.Features(predictions=number, references=number)
            return evaluate.MetricInfo("", "", features=features)

        def _compute(self, predictions, references):
            return {"accuracy": np.mean(np.equal(predictions, references))}

    (model := fit(dataset, model=worded)).save_pretrained(tmp_path)
    found = evaluate.evaluator("image-classification").compute(
        str(tmp_path), dataset, metric=Accuracy(), label_mapping=model.config.label2id
    )
    assert found["accuracy"] == 1


def test_its_card_gives_the_values_the_expected_accuracy_and_what_it_holds(saved, model):
    card, quality = ModelCard.load(f"{saved}/README.md"), model.taught["size"].record["quality"]
    low, high = quality["expected_interval"]
    assert card.data.pipeline_tag == "image-classification"
    assert all(f"| {each} | 6 |" in card.text for each in SIZES)
    assert (
        f"{quality['expected_accuracy']:.0%}** (90% interval: {low:.0%} to {high:.0%})" in card.text
    )
    assert re.search(r"embeddings of up to\s+180 of", card.text)


@pytest.mark.parametrize("text", ["a|b", "<script>x</script>", "[a](http://b)", "{count} `x`\n---"])
def test_users_words_stay_text_in_the_card(text, known, worded, tmp_path):
    fit(known[:2], [text, "other"], name=text, model=worded).save_pretrained(tmp_path)
    blocks = MarkdownIt().enable("table").parse(ModelCard.load(tmp_path / "README.md").text)
    pieces = [child for block in blocks for child in block.children or []]
    assert {piece.type for piece in pieces} & {"html_inline", "link_open", "image"} == set()
    assert [piece.content for piece in pieces].count(" ".join(text.split())) == 2


def test_the_bundled_models_load_by_name(random_backbone, worded, monkeypatch):
    tiny = AspectCTMModel.from_pretrained(worded)
    monkeypatch.setattr("aspect_fsl.model.loading.default_model", lambda: tiny)
    assert AspectCTMModel.from_pretrained("default") is tiny
    light = AspectCTMModel.from_pretrained("light", dtype="bfloat16")
    assert (light.bundled, light.config.tower, light.dtype) == (True, None, torch.bfloat16)


def test_the_commands_fit_and_classify(command, refusal, toys, worded, new, tmp_path):
    folder = tmp_path / "hues"
    printed = command("fit", toys, "--label", "colour", "--model", worded, "--output", folder)
    assert re.search(r"with 3 values.*It expects to get (9\d|100)%", printed, flags=re.DOTALL)
    lines = command("classify", *new, "--model", folder, "--json").splitlines()
    assert labels_of(map(json.loads, lines)) == part(new, 0)
    command("classify", toys / "images", "--model", folder, "--output", tmp_path / "all.csv")
    table = pd.read_csv(tmp_path / "all.csv")
    assert (len(table), list(table.label)) == (180, part(list(map(Path, table.image)), 0))
    assert "holds other files" in refusal("fit", toys, "--output", toys)
    assert "is a file" in refusal("fit", toys, "--output", new[0])
    assert "a taught --model" in refusal("classify", new[0], "--model", worded)


def test_the_default_model_taught_is_small_and_runs_as_remote_code(
    hub, published, toys, new, tmp_path
):
    published("timm/resnet18.a1_in1k")
    published(TOWER, "config.json", "tokenizer.json", "tokenizer_config.json", revision=REVISION)
    files = sorted(toys.glob("images/*-[02]-*.png"))
    (model := fit(files, part(files, 0))).push_to_hub("user/hues")
    pushed = hub.files("user/hues")
    config, card = json.loads(pushed["config.json"]), ModelCard(pushed["README.md"].decode())
    assert sum(map(len, pushed.values())) < 15e6
    assert config["published"]["tower"] == {"id": TOWER, "revision": REVISION}
    assert card.data.base_model == ["timm/resnet18.a1_in1k", TOWER]
    loaded = AspectCTMModel.from_pretrained("user/hues")
    assert loaded.config.vocabulary == model.config.vocabulary
    assert loaded.predict(new) == model.predict(new)

    code = "import sys, json; sys.modules['aspect_fsl'] = None\n"
    code += "from transformers import AutoModel, pipeline\n"
    code += f"files, trusted = {list(map(str, new))}, dict(trust_remote_code=True)\n"
    code += (
        "model = AutoModel.from_pretrained('user/hues', **trusted); model.save_pretrained('copy')\n"
    )
    code += (
        "best = [each[0] for each in pipeline('image-classification', 'copy', **trusted)(files)]\n"
    )
    code += "print(json.dumps([model.predict(files), best]))"
    wanted = [e | {"score": pytest.approx(e["score"], abs=1e-3)} for e in model.predict(new)]
    assert fresh_process(code, tmp_path / "without", with_models=True) == [wanted] * 2
    (snippet,) = snippets(pushed["README.md"])
    exec(snippet, found := {})
    assert found["vectors"].shape == model.encode(new[:1]).shape

    loaded.save_pretrained(tmp_path / "whole", with_backbones=True)
    code = (
        "import aspect_fsl, json; model = aspect_fsl.AspectCTMModel.from_pretrained('../whole')\n"
    )
    code += f"print(json.dumps(model.predict({list(map(str, new))})))"
    assert fresh_process(code, tmp_path / "offline") == wanted
