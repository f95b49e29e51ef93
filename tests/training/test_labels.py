import json
import shutil

import numpy as np
import pytest
from toys import COLOURS, QUICK, QUICK_FLAGS, toy

from aspect_fsl import AspectCTMModel, InputError, classify, evaluate_model, train
from aspect_fsl.data.classes import Classes
from aspect_fsl.data.folders import read_folder
from aspect_fsl.training.recipes.labels import ClassBatches, FromLabels

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def by_class(toys, tmp_path_factory):
    """A folder for each of 18 classes."""
    folder = tmp_path_factory.mktemp("classes")
    for image in (toys / "images").iterdir():
        (folder / image.name[:-8]).mkdir(exist_ok=True)
        shutil.copy(image, folder / image.name[:-8])
    return folder


@pytest.mark.parametrize("loss", FromLabels.losses)
def test_each_loss_learns_the_label_it_is_given(toys, tmp_path, loss):
    model = train(
        toys,
        output_dir=tmp_path,
        label="size",
        loss=loss,
        pooling="moments",
        dropout=0,
        # Its centres start at random, and have to be learned too.
        max_steps=200 if loss == "cosine-softmax" else 80,
        eval_steps=40,
        **QUICK,
    )
    results = model.config.provenance["results"]
    assert results["fsl_accuracy"] > results["controls"]["context_free"]["fsl_accuracy"] + 0.25


def test_a_folder_per_class_is_tested_on_new_classes_at_any_n_and_k(
    by_class, tmp_path, command, refusal
):
    command(
        "train",
        by_class,
        "--label",
        "label",
        "--output_dir",
        tmp_path,
        "--max_steps",
        20,
        *QUICK_FLAGS,
    )
    report = json.loads(
        command("evaluate", tmp_path, "--ways", 3, "--shots", 4, "--classifier", "knn", "--json")
    )
    assert (report["classes"], report["ways"], report["shots"], report["queries"]) == (4, 3, 4, 6)
    assert report["fsl_interval"][0] <= report["fsl_accuracy"] <= report["fsl_interval"][1]
    assert report["fsl_accuracy"] > 0.9
    assert "with the labels in label" in (tmp_path / "README.md").read_text()
    assert "needs 9 classes, but there are 4" in refusal("evaluate", tmp_path, "--ways", 9)
    assert "' has 10" in refusal("evaluate", tmp_path, "--shots", 10)


def test_a_class_with_too_few_images_is_named(by_class, tmp_path):
    folder = shutil.copytree(by_class, tmp_path / "classes")
    for image in sorted((folder / "red-small-left").iterdir())[1:]:
        image.unlink()
    with pytest.raises(InputError, match="'red-small-left' has 1"):
        train(folder, output_dir=tmp_path / "run", label="label", **QUICK)


def test_classify_takes_classes_of_unequal_size(toys, tmp_path, command, refusal):
    model = train(toys, output_dir=tmp_path / "run", label="colour", max_steps=40, **QUICK)
    for count, colour in enumerate(COLOURS, start=1):
        (tmp_path / "support" / colour).mkdir(parents=True)
        for size in ("small", "medium", "large")[:count]:
            shutil.copy(toy(toys, colour, size), tmp_path / "support" / colour)
    images = [toy(toys, colour, "medium", "right") for colour in COLOURS]
    flags = ["--model", tmp_path / "run", "--json", "--support"]
    lines = list(
        map(json.loads, command("classify", *images, *flags, tmp_path / "support").splitlines())
    )
    assert [(line["image"], line["label"]) for line in lines] == list(
        zip(images, COLOURS, strict=True)
    )
    assert all(0.5 < line["score"] <= 1 for line in lines)
    for classifier in ("knn", "mahalanobis", "matching"):
        assert [
            each["label"] for each in classify(images, toys, model=model, classifier=classifier)
        ] == list(COLOURS)
    assert "subfolder" in refusal("classify", *images, *flags, tmp_path / "support/red")


def test_each_symmetry_is_a_class_of_its_own(toys):
    classes = Classes.of(read_folder(toys), "side", np.arange(180))
    same_picture = np.tile(np.arange(12, dtype=np.uint8).reshape(1, 2, 2, 3), (180, 1, 1, 1))
    batch = ClassBatches(classes, 16, 2, symmetries=True, seed=0).collate(same_picture, [0])
    pairs = {
        (label // 2, each.numpy().tobytes())
        for label, each in zip(batch["targets"].flatten().tolist(), batch["inputs"], strict=True)
    }
    assert len(pairs) == len({picture for _, picture in pairs}) == 8


def test_a_small_cnn_trains_from_scratch_with_augmentation(toys, tmp_path):
    options = {
        "backbone": "cnn6",
        "image_size": 16,
        "augment": True,
        "symmetries": True,
        "classes_per_batch": 8,
    }
    train(
        toys,
        output_dir=tmp_path,
        label="colour",
        max_steps=30,
        eval_steps=30,
        disable_tqdm=True,
        **options,
    )
    assert evaluate_model(tmp_path)["fsl_accuracy"] > 0.8
    # The turned and mirrored classes serve only training.
    assert AspectCTMModel.from_pretrained(tmp_path).taught_aspect().labels == sorted(COLOURS)
