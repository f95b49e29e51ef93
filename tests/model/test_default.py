import hashlib
import json
import shutil

import pytest
import torch
from toys import COLOURS, pixels, toy

from aspect_fsl import AspectCTMModel, default_model, evaluate_model
from aspect_fsl.model.default import HEAD


def test_the_head_is_small_and_saw_only_generated_pictures(random_backbone):
    provenance = default_model().config.provenance
    assert HEAD.stat().st_size < 5e6
    assert (provenance["data"], provenance["training"]["fine_tuned"]) == ("generated", False)


def test_it_saves_as_an_ordinary_checkpoint(random_backbone, tmp_path):
    model, images = default_model(), pixels(2, size=128)
    model.save_pretrained(tmp_path)
    assert torch.equal(AspectCTMModel.from_pretrained(tmp_path).embed(images), model.embed(images))


def test_the_commands_need_no_model(random_backbone, toys, tmp_path, command):
    flags = [word for colour in COLOURS for word in ("--example", toy(toys, colour, "medium"))]
    task = [toy(toys), toy(toys, "blue"), toy(toys, "red", "large")]
    assert [hit["index"] for hit in json.loads(command("match", *task, *flags, "--json"))] == [1, 0]
    for colour in COLOURS:
        (tmp_path / "known" / colour).mkdir(parents=True)
        shutil.copy(toy(toys, colour), tmp_path / "known" / colour)
    command("index", tmp_path / "known", "--output", tmp_path / "index")
    found = command("search", tmp_path / "index", toy(toys, "blue"), "--top-k", 1, "--json")
    assert json.loads(found)["file_name"].startswith("blue/")
    found = command("classify", toy(toys, "green"), "--support", tmp_path / "known", "--json")
    assert json.loads(found)["label"] == "green"


@pytest.mark.usefixtures("hub")
def test_without_its_backbone_it_says_so_in_a_line(toys, refusal):
    assert "needs the backbone resnet18.a1_in1k" in refusal("match", toy(toys), toy(toys))


def test_the_shipped_head_reads_aspects_of_new_drawings(published, monkeypatch):
    """Without the weight-free term, which would pass with any head. Chance is 0.5."""
    published("timm/resnet18.a1_in1k")
    monkeypatch.setattr("aspect_fsl.generator.collections.HELD_COLLECTIONS", 20)
    model = default_model()
    model.config.alignment_weight = 0.0
    assert evaluate_model(model, "generated")["fsl_accuracy"] > 0.62


def test_the_shipped_head_is_the_released_one():
    """Every index that names the light model depends on it."""
    assert hashlib.sha256(HEAD.read_bytes()).hexdigest()[:16] == "b38030e79d0fac37"
