"""A run with `--label` takes few pictures, and its model predicts its classes."""

import json
import shutil

import numpy as np
import pytest
from huggingface_hub import ModelCard
from toys import COLOURS, QUICK, toy
from transformers import pipeline

from aspect_fsl import AspectCTMModel, InputError, evaluate_model, fit, train
from aspect_fsl.data.folders import read_folder
from aspect_fsl.training import kept_classes
from aspect_fsl.training.recipes.labels import FromLabels
from aspect_fsl.training.settings import Settings

SHORT = QUICK | {"max_steps": 2, "eval_steps": 2}


def class_folders(toys, folder, counts, start=0):
    """So many large squares of each colour."""
    for colour, count in zip(COLOURS, counts, strict=True):
        (folder / colour).mkdir(parents=True)
        for image in sorted(toys.glob(f"images/{colour}-large-left-*"))[start : start + count]:
            shutil.copy(image, folder / colour)
    return folder


def sizes(folder, seed=0, resumed=None):
    """For each split, how many pictures of each colour it has."""
    catalog = read_folder(folder)
    recipe = FromLabels(catalog, Settings(label="label"), seed, resumed)
    labels, tasks = catalog.column("label").to_numpy(), recipe.validation
    assert np.isin(tasks.query, recipe.splits["validation"]).all()
    assert not np.isin(tasks.images(), recipe.splits["test"]).any()
    assert (labels[tasks.query] == labels[tasks.candidate(tasks.answer)]).all()
    assert (tasks.query != tasks.candidate(tasks.answer)).all()
    return [[list(labels[ids]).count(each) for each in COLOURS] for ids in recipe.splits.values()]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((5, 5, 5), [[2, 2, 2], [1, 1, 1], [2, 2, 2]]),
        ((10, 6, 2), [[6, 2, 2], [2, 2, 0], [2, 2, 0]]),
        ((5, 5, 3), [[2, 2, 2], [1, 1, 1], [2, 2, 0]]),
    ],
)
def test_a_small_class_gives_what_it_can_spare(toys, tmp_path, counts, expected):
    assert sizes(class_folders(toys, tmp_path, counts)) == expected


def test_validation_beside_a_given_test_split_takes_from_every_class(toys, tmp_path):
    class_folders(toys, tmp_path / "train", (8, 5, 3))
    class_folders(toys, tmp_path / "test", (2, 2, 2), start=8)
    for seed in range(3):
        assert sizes(tmp_path, seed) == [[6, 3, 2], [2, 2, 1], [2, 2, 2]]
    # A run that an earlier release began keeps its split, a fifth of all.
    assert sum(sizes(tmp_path, resumed={"label": "label"})[1]) == 3


def test_too_few_pictures_to_test_on_are_sent_to_fit(toys, tmp_path):
    with pytest.raises(InputError, match=r"need 5 pictures.*has 4.*aspect-fsl fit"):
        sizes(class_folders(toys, tmp_path, (9, 4, 4)))


def test_a_run_on_five_pictures_a_class_predicts_them(toys, tmp_path, command):
    data, run = class_folders(toys, tmp_path / "five", (5, 5, 5)), tmp_path / "run"
    results = train(data, output_dir=run, label="label", **SHORT).config.provenance["results"]
    new = [str(toys / f"images/{colour}-large-left-4-1.png") for colour in COLOURS]
    lines = command("classify", *new, "--model", run, "--json").splitlines()
    for found in (
        map(json.loads, lines),
        AspectCTMModel.from_pretrained(run).predict(new),
        [each[0] for each in pipeline("image-classification", model=str(run))(new)],
    ):
        assert [each["label"] for each in found] == list(COLOURS)

    kept = results.pop("kept_classes")
    assert (kept["taught_from"], kept["images"], kept["accuracy"]) == (9, 6, 1)
    assert max(kept["interval"][0], results["fsl_interval"][0]) < 0.5
    assert evaluate_model(run) == results
    card = ModelCard.load(run / "README.md")
    assert card.data.pipeline_tag == "image-classification"
    assert all(each in card.text for each in ("blue, green, red", "embeddings of up to 9 "))


@pytest.mark.slow
def test_classes_that_were_held_out_whole_are_taught_after_their_test(toys, tmp_path):
    for image in (toys / "images").iterdir():
        (tmp_path / "data" / image.name[:-8]).mkdir(exist_ok=True, parents=True)
        shutil.copy(image, tmp_path / "data" / image.name[:-8])
    model = train(tmp_path / "data", output_dir=tmp_path / "run", label="label", **SHORT)
    results = model.config.provenance["results"]
    assert results.pop("kept_classes") == {"classes": 18, "taught_from": 180, "held_out_whole": 4}
    assert evaluate_model(tmp_path / "run") == results
    assert "4 were held out whole" in (tmp_path / "run/README.md").read_text()


@pytest.mark.slow
def test_an_unpooled_model_keeps_its_classes_from_an_even_sample(toys, tmp_path, monkeypatch):
    monkeypatch.setattr(kept_classes, "MOST_PICTURES", 60)
    train(toys, output_dir=tmp_path, label="colour", traversal="ctm", **SHORT)
    model = AspectCTMModel.from_pretrained(tmp_path)
    assert model.taught_aspect().record["counts"] == dict.fromkeys(COLOURS, 20)
    assert model.predict(toy(toys, "green", "large"))["label"] == "green"


@pytest.mark.slow
def test_too_many_classes_to_keep_cost_no_run(toys, tmp_path, monkeypatch):
    monkeypatch.setattr("aspect_fsl.model.reading.MAX_VALUES", 2)
    with pytest.warns(UserWarning, match="keeps no classes.*3 values"):
        train(toys, output_dir=tmp_path, label="colour", **SHORT)
    assert not AspectCTMModel.from_pretrained(tmp_path).taught
    assert "## Classes" not in (tmp_path / "README.md").read_text()


@pytest.mark.slow
def test_a_further_run_keeps_only_its_own_classes_and_card(toys, trained, tmp_path):
    images = [toy(toys, size=size) for size in ("small", "large")]
    options = {"output_dir": tmp_path, "max_steps": 1, "overwrite": True, "disable_tqdm": True}
    with pytest.warns(UserWarning, match="will not know label"):
        train(toys, model=fit(images, ["a", "b"], model=trained), label="side", **options)
    assert list(AspectCTMModel.from_pretrained(tmp_path).taught) == ["side"]
    assert "## Results" in (tmp_path / "README.md").read_text()
    with pytest.warns(UserWarning, match="will not know side"):
        train(toys, model=tmp_path, aspects="colour,size", **options)
    assert not list(tmp_path.rglob("aspects.safetensors"))
