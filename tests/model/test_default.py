import errno
import hashlib
import json
import os
import re
import shutil
import unicodedata
from unittest.mock import Mock

import pytest
import torch
from toys import COLOURS, pixels, toy

from aspect_fsl import AspectCTMModel, Index, InputError, default_model, evaluate_model
from aspect_fsl.model.bundled import HEAD, REVISION, TOWER
from aspect_fsl.model.default import light_model


def test_the_head_is_small_and_saw_only_generated_pictures(random_backbone):
    provenance = light_model().config.provenance
    assert HEAD.stat().st_size < 5e6
    assert (provenance["data"], provenance["training"]["fine_tuned"]) == ("generated", False)


def test_it_saves_as_an_ordinary_checkpoint(random_backbone, tmp_path):
    model, images = light_model(), pixels(2, size=128)
    model.save_pretrained(tmp_path)
    assert torch.equal(AspectCTMModel.from_pretrained(tmp_path).embed(images), model.embed(images))


def test_the_commands_need_no_model(random_backbone, toys, tmp_path, command, monkeypatch):
    monkeypatch.setattr("aspect_fsl.model.loading.default_model", light_model)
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
    line = refusal("match", toy(toys), toy(toys), "--model", "light")
    assert "needs the backbone resnet18.a1_in1k" in line


def test_the_shipped_head_reads_aspects_of_new_drawings(published, monkeypatch):
    """Without the weight-free term, which would pass with any head. Chance is 0.5."""
    published("timm/resnet18.a1_in1k")
    monkeypatch.setattr("aspect_fsl.generator.collections.HELD_COLLECTIONS", 20)
    model = light_model()
    model.config.alignment_weight = 0.0
    assert evaluate_model(model, "generated")["fsl_accuracy"] > 0.62


def test_the_shipped_head_is_the_released_one():
    """Every index that names the light model depends on it."""
    assert hashlib.sha256(HEAD.read_bytes()).hexdigest()[:16] == "b38030e79d0fac37"


@pytest.mark.usefixtures("hub", "random_backbone")
def test_offline_it_fails_and_names_the_light_model():
    with pytest.raises(InputError, match=r"siglip2.*connection.*--model light"):
        default_model()


@pytest.mark.usefixtures("hub", "random_backbone")
@pytest.mark.parametrize(
    ("error", "told"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "No space left.*check the room"),
        (PermissionError(errno.EACCES, os.strerror(errno.EACCES)), "denied.*your rights"),
        (RuntimeError("503 for https://cdn/x?signature=secret"), r"503 for https://cdn/x\)"),
    ],
)
def test_a_failed_download_gives_its_cause_and_no_index(
    gallery, tmp_path, refusal, monkeypatch, error, told
):
    monkeypatch.setattr("aspect_fsl.model.fetching.hf_hub_download", Mock(side_effect=error))
    line = refusal("index", gallery, "--output", tmp_path / "index")
    assert re.search(f"{told}.*--model light", line)
    assert not (tmp_path / "index").exists()


def test_two_commands_lead_from_a_folder_to_hits_by_colour(published, toys, tmp_path, command):
    published("timm/resnet18.a1_in1k")
    published(TOWER, "config.json", "tokenizer.json", "tokenizer_config.json", revision=REVISION)
    folder, path, query = tmp_path / "squares", tmp_path / "index", "blue-large-left-0-0.png"
    folder.mkdir()
    for image in toys.glob("images/*-0-*.png"):
        shutil.copy(image, folder)
    command("index", folder, "--output", path)
    lines = command("search", path, query, "--aspect", "color", "--json").splitlines()
    assert [json.loads(line)["file_name"][:4] for line in lines] == ["blue"] * 10
    assert sum(each.stat().st_size for each in path.glob("embeddings-*")) < 17_000 * 36
    assert sum(each.stat().st_size for each in path.rglob("*")) < 7e6

    index, examples = Index(path), [f"{colour}-small-right-0-0.png" for colour in COLOURS]
    assert index.read_aspect(examples) == "colour"
    for hits in (
        index.search(query, examples),
        index.search(query, values=list(COLOURS)),
        index.search(text="a blue square"),
    ):
        assert [hit["file_name"][:4] for hit in hits] == ["blue"] * 10
    with pytest.warns(UserWarning, match="do not divide"):
        index.search(query, values=["a coloured square", "a dog on a beach"])
    korean = [unicodedata.normalize(form, "파란색 사각형") for form in ("NFC", "NFD")]
    assert index.search(text=korean[0]) == index.search(text=korean[1])
    # Each digit is a token.
    assert index.define("code", labels={query: "1" * 60, examples[0]: "2" * 60})["labels"] == 2
