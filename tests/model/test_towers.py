import pytest
import torch
from towers import write_tower
from toys import pixels, toy
from transformers import AutoModel, AutoTokenizer

import aspect_fsl
from aspect_fsl import AspectCTMModel, InputError
from aspect_fsl.model import text_tower
from aspect_fsl.model.bundled import REVISION, TOWER
from aspect_fsl.model.towers import TextTower


@pytest.mark.parametrize(
    ("kind", "onednn"), [("Siglip", text_tower.ONEDNN), ("Siglip", False), ("CLIP", False)]
)
def test_pictures_and_words_mean_what_they_do_in_transformers(tmp_path, monkeypatch, kind, onednn):
    monkeypatch.setattr(text_tower, "ONEDNN", onednn)
    monkeypatch.setattr(text_tower, "cpu_has_bf16", lambda: False)
    name, images = write_tower(tmp_path, kind), pixels(2, size=16)
    model = AspectCTMModel.from_backbone(name, image_size=16)
    ids = AutoTokenizer.from_pretrained(name)(
        ["red left"], padding="max_length", max_length=16, return_tensors="pt"
    ).input_ids
    theirs = AutoModel.from_pretrained(name)(input_ids=ids, pixel_values=images)
    torch.testing.assert_close(model.parts(model.embed(images)).meaning, theirs.image_embeds)
    torch.testing.assert_close(model.encode_words(["Red left"]), theirs.text_embeds)
    with pytest.raises(InputError, match="limit of 16 tokens"):
        model.encode_words(["red " * 17])


@pytest.mark.slow
@torch.no_grad()
def test_a_text_has_its_vector_in_the_cpus_own_precision_and_in_any_batch(published):
    published(TOWER, "config.json", "tokenizer.json", "tokenizer_config.json", revision=REVISION)
    ours, _ = text_tower._text_tower("siglip", TOWER, REVISION)
    texts = ["red.", "a photo of something striped.", "ein hund", "a shoe on a table " * 10]
    ids = torch.tensor([e + [ours.padding] * (ours.length - len(e)) for e in ours.tokens(texts)])
    theirs = TextTower("siglip", TOWER, REVISION)(ids)
    for found in (ours(ids), torch.cat(list(map(ours, ids.split(1))))):
        assert torch.cosine_similarity(found, theirs).min() > 0.9999


@pytest.mark.parametrize("kind", ["Siglip", "CLIP", "Dinov2"])
@pytest.mark.slow
def test_a_tower_trains_at_another_size_and_reloads_without_its_source(toys, tmp_path, kind):
    name = write_tower(tmp_path / "tower", kind)
    options = {"image_size": 32, "max_steps": 60, "aspects": "colour,side", "disable_tqdm": True}
    model = aspect_fsl.train(toys, output_dir=tmp_path / "run", backbone=name, **options)
    assert model.config.provenance["results"]["fsl_accuracy"] > 0.9
    (tmp_path / "tower").rename(tmp_path / "gone")
    images = model.image_processor()(toy(toys)).pixel_values
    loaded = AspectCTMModel.from_pretrained(tmp_path / "run")
    torch.testing.assert_close(loaded.embed(images), model.embed(images))


def test_another_kind_of_checkpoint_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match="model type bert; choose SigLIP"):
        AspectCTMModel.from_backbone(str(tmp_path))
