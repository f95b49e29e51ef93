import os
import subprocess
import sys

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from toys import pixels, small_model, toy
from transformers import AutoImageProcessor, AutoModel, pipeline

from aspect_fsl import AspectCTMModel, InputError


def test_pretrained_weights_survive_construction_and_reloading(monkeypatch, tmp_path):
    published = timm.create_model("test_resnet").state_dict()
    published = {
        name: torch.rand_like(each) if each.is_floating_point() else each
        for name, each in published.items()
    }
    monkeypatch.setattr(
        "timm.models._builder.load_state_dict_from_hf", lambda *_, **__: dict(published)
    )
    model = AspectCTMModel.from_backbone("test_resnet.r160_in1k")
    model.save_pretrained(tmp_path)
    for each in (model, AutoModel.from_pretrained(tmp_path)):
        kept = each.backbone.net.state_dict()
        assert len(kept) == len(published) - 2
        assert all(torch.equal(weights, published[name]) for name, weights in kept.items())


@pytest.mark.slow
def test_a_saved_model_gives_the_same_outputs_in_a_fresh_process(tmp_path):
    inputs = pixels(2), pixels(2, 6)
    for traversal in ("spread", "ctm"):
        model = small_model(traversal=traversal)
        model.save_pretrained(tmp_path / traversal)
        torch.save((inputs, model(*inputs).distances), tmp_path / traversal / "expected.pt")
    script = """
import torch, aspect_fsl, transformers
for name in ("spread", "ctm"):
    inputs, expected = torch.load(f"{name}/expected.pt")
    torch.testing.assert_close(transformers.AutoModel.from_pretrained(name)(*inputs).distances, expected)
"""
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
        check=True,
        stdin=subprocess.DEVNULL,
    )


@pytest.mark.parametrize(
    ("backbone", "size"),
    [
        ("test_vit", 32),
        ("test_efficientnet", 32),
        ("swin_tiny_patch4_window7_224", 64),
        ("convit_tiny", 32),
    ],
)
def test_other_kinds_of_backbone_reload_alike(tmp_path, backbone, size):
    model = small_model(backbone=backbone, image_size=size)
    model.save_pretrained(tmp_path)
    images = pixels(2, size=size)
    torch.testing.assert_close(
        AutoModel.from_pretrained(tmp_path).embed(images), model.embed(images)
    )


def test_a_checkpoint_that_lacks_weights_is_refused(tmp_path):
    small_model().save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    del weights["traversal.gain"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"traversal\.gain"):
        AspectCTMModel.from_pretrained(tmp_path)


def test_no_examples_mean_plain_similarity_and_one_is_an_error():
    model, query, candidates = small_model(), pixels(1), pixels(1, 2)
    plain = (model.embed(query) - model.embed(candidates[0])).square().sum(dim=1)
    with pytest.warns(UserWarning, match="plain similarity"):
        torch.testing.assert_close(model(query, candidates).distances[0], plain)
    torch.testing.assert_close(model(query, candidates, candidates[:, :0]).distances[0], plain)
    with pytest.raises(InputError, match="One example"):
        model(query, candidates, candidates[:, :1])


def test_the_pipeline_ranks_by_the_aspect_shown_and_encodes_each_image_once(trained, toys):
    matcher = pipeline("aspect-matching", model=str(trained))
    task = {"query": toy(toys), "candidates": [toy(toys, size="large"), toy(toys, colour="blue")]}
    by_colour = task | {
        "examples": [toy(toys, each, "medium") for each in ("red", "green", "blue")]
    }
    by_size = task | {
        "examples": [toy(toys, "green", each) for each in ("small", "medium", "large")]
    }
    encoded = []
    matcher.model.backbone.register_forward_pre_hook(
        lambda _, inputs: encoded.append(len(inputs[0]))
    )
    rankings = matcher([by_colour, by_size])
    assert [[hit["index"] for hit in ranking] for ranking in rankings] == [[0, 1], [1, 0]]
    assert sum(encoded) == 8
    assert sum(hit["score"] for hit in rankings[0]) == pytest.approx(1)
    processor = AutoImageProcessor.from_pretrained(trained)
    query, candidates, examples = (processor(each)["pixel_values"] for each in by_colour.values())
    direct = matcher.model(query, candidates[None], examples[None]).distances[0].tolist()
    assert [hit["distance"] for hit in matcher(by_colour)] == pytest.approx(direct, rel=1e-3)


def test_a_colour_that_training_never_saw_cannot_drown_the_rest():
    model = small_model()
    model.head.adapt(model.extract(pixels(32) / 10).detach())
    features = model.head.mean.repeat(3, 1)
    features[1:, -1] += torch.tensor([0.5, 1.0])
    usual, unseen, more = model.head(features)
    assert not torch.equal(usual, unseen)
    torch.testing.assert_close(unseen, more)


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropped = small_model(dropout=0.25).train().head.mlp[0](torch.ones(101, 1001))
    assert [float((dropped == 0).float().mean()), float(dropped.mean())] == pytest.approx(
        [0.25, 1], abs=0.01
    )
