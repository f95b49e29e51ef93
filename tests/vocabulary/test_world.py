"""The vocabulary that ships. The slow tests read it with the real tower."""

from dataclasses import asdict
from itertools import product

import pytest
import torch

from aspect_fsl import Index, InputError, build_index
from aspect_fsl.model.bundled import REVISION, TOWER, WORDS, default_reader
from aspect_fsl.model.vocabulary import SENSITIVE, unpacked
from aspect_fsl.search.collection import Collection
from aspect_fsl.vocabulary.encoded import packed
from aspect_fsl.vocabulary.entries import WORLD, world_entries
from aspect_fsl.web.sample_pictures import badge

SHAPES, COLOURS = ("star", "heart", "circle"), ("red", "blue", "green", "yellow")
QUERY = "star-red-plain.png"


def test_it_is_large_small_on_disk_and_has_a_vector_for_each_word():
    (vocabulary, weights), entries = default_reader(), dict(sorted(world_entries().items()))
    assert list(vocabulary.items()) == [(name, asdict(each)) for name, each in entries.items()]
    assert (len(entries) > 290, sum(each.general for each in entries.values())) == (True, 21)
    assert sum(each.stat().st_size for each in [WORDS, *WORLD.iterdir()]) < 10e6
    words = unpacked(entries, {key.removeprefix("word_"): each for key, each in weights.items()})
    assert all(
        each.values.norm(dim=1).allclose(torch.tensor(1.0), atol=0.01) for each in words.values()
    )


def test_no_aspect_is_a_sensitive_trait():
    names = [other for name, each in world_entries().items() for other in (name, *each.also)]
    assert list(filter(SENSITIVE.search, names)) == ["car age"]


def test_the_world_is_read_by_name_and_only_where_it_applies(published, tmp_path):
    published("timm/resnet18.a1_in1k")
    published(TOWER, "config.json", "tokenizer.json", "tokenizer_config.json", revision=REVISION)
    (folder := tmp_path / "badges").mkdir()
    for each in product(SHAPES, COLOURS, ("plain", "striped", "dotted")):
        badge(*each).save(folder / f"{'-'.join(each)}.png")
    index = build_index(folder, tmp_path / "index", regions=False)

    with Collection.at(tmp_path / "index", None).now() as now:
        for name in ("action", "neckline", "water feature"):
            own = (shipped := now.fits.vocabulary.words[name]).entry
            own = {name: type(own)(own.values[-2:], own.also, own.applies_to, own.prompts)}
            again = unpacked(own, packed(own, now.reader.config.tower))[name]
            assert torch.cosine_similarity(shipped.values[-2:], again.values).min() > 0.999
            assert torch.cosine_similarity(shipped.names, again.names).min() > 0.999

    found = {each["name"]: set(each["values"]) for each in index.discover()}
    assert found["colour"] == set(COLOURS)
    assert found["shape"] >= {f"a {each}" for each in SHAPES}
    assert len(index.rows(where={"shape": "heart", "colour": "blue"})) == 3
    for typed in ("baseColour", "Farbe"):
        with pytest.warns(UserWarning, match=f"Took '{typed}' as the aspect colour"):
            assert index.search(QUERY, aspect=typed) == index.search(QUERY, aspect="colour")
    with pytest.warns(UserWarning, match="neckline is for a shirt or top"):
        assert set(index.label("neckline").value) == {""}
    assert index.aspects()["dog breed"] == {"source": "built-in", "values": []}
    for typed, cause in {
        "smell": "the nearest are flavour",
        "skin colour": "trait of people",
    }.items():
        with pytest.raises(InputError, match=cause):
            index.search(QUERY, aspect=typed)

    # These are shapes of toes too, which is no reason to leave out what is no shoe.
    index.define("outline", values=["round", "square"])
    assert "" not in set(index.label("outline").value)
    index.define("tint", values=list(COLOURS), applies_to="a heart")
    assert {name[:5] for name in index.label("tint").query("value != ''").file_name} == {"heart"}

    # A new name hides no column, whatever its spelling.
    for row in index.rows():
        index.update(row["file_name"], {"Sleeve_length": row["file_name"].split("-")[0]})
    assert Index(tmp_path / "index").aspects()["Sleeve_length"]["source"] == "column"
    hits = index.search(QUERY, aspect="sleeve length")
    assert {hit["row"]["Sleeve_length"] for hit in hits} == {"star"}
