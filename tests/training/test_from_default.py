"""Training that starts from a model with words and a gate."""

import pytest
import torch
from toys import toy

from aspect_fsl import AspectCTMModel, build_index, classify, evaluate_model, train


def test_it_learns_what_it_has_no_words_for_and_keeps_its_words(worded, toys, tmp_path):
    options = {"aspects": "size,side", "max_steps": 100, "disable_tqdm": True}
    train(toys, output_dir=tmp_path / "run", model=worded, **options)
    model = AspectCTMModel.from_pretrained(tmp_path / "run")
    untrained = evaluate_model(worded, toys, aspects=["size", "side"])["fsl_accuracy"]
    assert model.config.provenance["results"]["fsl_accuracy"] > max(0.95, untrained)
    assert model.head.link.weight.any()
    assert classify([toy(toys, "green")], model=model, aspect="colour")[0]["label"] == "green"
    hits = build_index(toys, tmp_path / "index", model=model).search(toy(toys), aspect="size")
    assert all("small" in hit["file_name"] for hit in hits)


def test_a_run_that_does_harm_keeps_the_start(worded, toys, tmp_path):
    options = {"aspects": "colour,side", "max_steps": 4, "learning_rate": 3.0, "disable_tqdm": True}
    with pytest.warns(UserWarning, match="did not beat its start"):
        model = train(
            toys,
            output_dir=tmp_path,
            model=worded,
            loss=lambda distances, _: distances.mean(),
            **options,
        )
    start, pixels = AspectCTMModel.from_pretrained(worded), torch.randn(1, 4, 3, 32, 32)
    torch.testing.assert_close(
        model(pixels[:, 0], pixels).distances, start(pixels[:, 0], pixels).distances
    )
