"""Training that starts from a model with words and a reader."""

import pytest
import torch
from toys import toy

from aspect_fsl import AspectCTMModel, build_index, classify, evaluate_model, train

pytestmark = pytest.mark.slow


def test_it_learns_what_it_has_no_words_for_and_keeps_its_words(worded, toys, tmp_path):
    options = {"aspects": "size,side", "max_steps": 100, "disable_tqdm": True}
    train(toys, output_dir=tmp_path / "run", model=worded, **options)
    model = AspectCTMModel.from_pretrained(tmp_path / "run")
    untrained = evaluate_model(worded, toys, aspects=["size", "side"])["fsl_accuracy"]
    assert model.config.provenance["results"]["fsl_accuracy"] > max(0.9, untrained + 0.1)
    assert model.head.link.weight.any()
    assert classify([toy(toys, "green")], model=model, aspect="colour")[0]["label"] == "green"
    hits = build_index(toys, tmp_path / "index", model=model).search(toy(toys), aspect="size")
    assert all("small" in hit["file_name"] for hit in hits)


@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_run_that_does_harm_keeps_the_start(worded, toys, tmp_path, fine_tune):
    options = {"aspects": "colour,side", "max_steps": 4, "learning_rate": 3.0, "disable_tqdm": True}
    given = AspectCTMModel.from_pretrained(worded)
    # As the default model has. An untrained head would first take on the collection's statistics.
    given.config.provenance = {"data": "generated"}
    with pytest.warns(UserWarning, match="did not beat its start"):
        model = train(
            toys,
            output_dir=tmp_path,
            model=given,
            fine_tune=fine_tune,
            loss=lambda distances, _: distances.mean(),
            **options,
        )
    weights, start = model.state_dict(), AspectCTMModel.from_pretrained(worded).state_dict()
    changed = {key for key, each in start.items() if not torch.equal(weights[key], each)}
    assert changed == {"seen_images", "aspect_masks"}
    assert list(model.config.blend) == [0, 1]
    assert fine_tune or not model.head.link.weight.any()
