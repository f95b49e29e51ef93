"""The default model over another tower."""

import json
import shutil
import unicodedata
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from towers import write_tower
from toys import toy

from aspect_fsl import AspectCTMModel, Index, InputError, build_index
from aspect_fsl.ingest.backbone import default_over
from aspect_fsl.model.text_tower import encode_texts
from aspect_fsl.model.towers import describe, tower_weights
from aspect_fsl.vocabulary.encoded import for_model
from aspect_fsl.vocabulary.entries import general_entries

pytestmark = pytest.mark.usefixtures("random_backbone", "hub")


@pytest.fixture(autouse=True)
def few_words(tmp_path, monkeypatch):
    (file := tmp_path / "words.toml").write_text(
        '[colour]\nprompts = ["{}", "a {}"]\nvalues = "red, green, blue"'
    )
    monkeypatch.setattr("aspect_fsl.vocabulary.entries.GENERAL", file)


@pytest.fixture
def photos(toys, tmp_path):
    (tmp_path / "photos").mkdir()
    for file in toys.glob("images/*-large-*-0-0.png"):
        shutil.copy(file, tmp_path / "photos")
    return tmp_path / "photos"


@pytest.mark.filterwarnings("ignore:The values do not divide")
@pytest.mark.parametrize(("kind", "regions"), [("Siglip", True), ("CLIP", False)])
def test_the_built_in_aspects_are_encoded_again(photos, tmp_path, command, refusal, kind, regions):
    name, path = write_tower(tmp_path / "tower", kind), tmp_path / "index"
    command("index", photos, "--output", path, "--backbone", name, "--image-size", 32)
    model = (index := Index(path)).model
    assert (model.config.image_size, list(index.aspects())) == (32, ["colour"])
    assert torch.equal(
        model.word_codes, for_model(general_entries(), describe(name))[1]["word_codes"]
    )
    assert len(index.search("red-large-left-0-0.png", aspect="colour")) == 6
    assert ("box" in index.search(text="red")[0]) == regions
    command("index", photos, "--output", path)
    assert "another model" in refusal("index", photos, "--output", path, "--backbone", name)


def test_a_backbone_without_words_reads_examples(photos, tmp_path):
    name = write_tower(tmp_path / "tower", "Dinov2")
    index = build_index(photos, tmp_path / "index", backbone=name, image_size=16)
    query, *examples = sorted(each.name for each in photos.iterdir())
    assert index.search(query, examples)[0]["file_name"] == query
    assert index.search(query)[0]["file_name"] == query
    with pytest.raises(InputError, match="no text tower"):
        index.search(query, aspect="colour")


@pytest.mark.parametrize("command_name", ["index", "app"])
def test_mistakes_are_named(photos, tmp_path, refusal, command_name):
    words = [command_name, photos, *["--output", tmp_path / "index"] * (command_name == "index")]
    name = write_tower(tmp_path / "tower")
    assert "multiple of 8" in refusal(*words, "--backbone", name, "--image-size", 20)
    assert "from 16 to 1024" in refusal(*words, "--backbone", name, "--image-size", 0)
    assert "either --model or --backbone" in refusal(*words, "--backbone", name, "--model=light")
    assert "needs training first" in refusal(*words, "--backbone", "resnet18")


def on_the_hub(hub, folder, name):
    files = {each.name: each.read_bytes() for each in Path(folder).iterdir()}
    hub.repos["model", name] = {"private": False, "branches": {"main": files}}
    return name


@pytest.mark.parametrize("form", ["whole", "shards", "bin"])
def test_after_its_download_a_tower_knows_words_offline(hub, tmp_path, monkeypatch, form):
    monkeypatch.setattr("aspect_fsl.model.text_tower.cpu_has_bf16", lambda: False)
    folder = Path(write_tower(tmp_path / "tower"))
    wanted, weights = (
        encode_texts(describe(str(folder)), ["red left"]),
        tower_weights(describe(str(folder))),
    )
    other = shutil.copytree(folder, tmp_path / "other")
    if form != "whole":
        (other / "model.safetensors").unlink()
    if form == "shards":
        transformers.AutoModel.from_pretrained(folder).save_pretrained(
            other, max_shard_size="100KB"
        )
    elif form == "bin":
        torch.save(load_file(folder / "model.safetensors"), other / "pytorch_model.bin")
    tower = describe(on_the_hub(hub, other, f"user/{form}"))
    torch.testing.assert_close(tower_weights(tower), weights)
    hub.fault = ("/", 500)
    torch.testing.assert_close(encode_texts(tower, ["red left"]), wanted)


@pytest.mark.parametrize("part", ["vision_model", "text_model"])
def test_missing_weights_are_not_made_up(tmp_path, part):
    file = Path(name := write_tower(tmp_path / "tower"), "model.safetensors")
    weights = load_file(file)
    del weights[f"{part}.encoder.layers.1.mlp.fc1.weight"]
    save_file(weights, file, {"format": "pt"})
    with pytest.raises(InputError, match="check that it is whole"):
        default_over(name, None)


def test_a_push_holds_no_path_of_a_local_tower(hub, toys, tmp_path):
    model = default_over(write_tower(tmp_path / "tower"), None).eval()
    model.push_to_hub("user/mine")
    assert [name for name, each in hub.files("user/mine").items() if bytes(tmp_path) in each] == []
    assert json.loads(hub.files("user/mine")["config.json"])["tower"]["name"] == "./tower"
    pixels = model.image_processor()(toy(toys)).pixel_values
    loaded = AspectCTMModel.from_pretrained("user/mine")
    torch.testing.assert_close(loaded.embed(pixels), model.embed(pixels))


def test_the_first_siglip_knows_words_in_any_unicode_form(published):
    name = "google/siglip-base-patch16-224"
    published(name, "config.json", "tokenizer.json", "tokenizer_config.json")
    tower = describe(name)
    dog, puppy, lorry = encode_texts(tower, ["a dog", "A puppy.", "a lorry"])
    assert dog @ puppy > dog @ lorry
    forms = ["café red", unicodedata.normalize("NFD", "café ") + "\uff52\uff45\uff44"]
    torch.testing.assert_close(*encode_texts(tower, forms))
