"""The vocabulary that ships, on meanings that are made from its own words, so that no tower is needed."""

from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional as F

from aspect_fsl import AspectCTMConfig
from aspect_fsl.model.bundled import CONFIG, HEAD, REVISION, TOWER, default_reader
from aspect_fsl.model.labelling import taught
from aspect_fsl.model.reader import Layout, Reader
from aspect_fsl.model.worded import NO_SUPPORT, Worded

CHANNELS, RAW, MEANING = 96, 8, 768
# Three pictures of each of sixty values.
MANY = torch.arange(180) % 60


@pytest.fixture(scope="module")
def reader():
    vocabulary, weights = default_reader()
    own = {"vocabulary": vocabulary, "reader_traversal": "evidence", "blend": [0.0, 1.0]}
    own["tower"] = {"name": TOWER, "revision": REVISION}
    config = SimpleNamespace(**AspectCTMConfig.from_json_file(CONFIG).to_dict() | own)
    return Reader.alone(config, Layout(CHANNELS, MEANING, [RAW], [1.0]), weights | load_file(HEAD))


def drawn(count, width, seed):
    return F.normalize(torch.randn(count, width, generator=torch.Generator().manual_seed(seed)))


def pictures(reader, aspect, places, clearly):
    """Embeddings of the thing that an aspect applies to, each with one of its values."""
    words, count = reader.vocabulary().words[aspect], len(places)
    own = F.normalize(words.values - words.values.mean(dim=0))[places]
    meanings = 0.1 * words.things[0] + clearly * own + 0.6 * drawn(count, MEANING, 0)
    rest = [drawn(count, CHANNELS, 1), drawn(count, RAW, 2)]
    return torch.cat([*rest, F.normalize(meanings + 0.8 * drawn(1, MEANING, 3))], dim=1)


def share(found):
    return float(found.float().mean())


@pytest.mark.parametrize("clearly", [0.12, 0.15])
def test_dogs_of_many_breeds_each_get_one(reader, clearly):
    fit = (fits := reader.fit_basis(pictures(reader, "dog breed", MANY, clearly)))["dog breed"]
    confidence, places = fit.sorting(fits.basis.sample).unbind(dim=1)
    assert (places >= 0).all()
    found = [fit.words.entry.values.index(fit.sorting.values[int(each)]) for each in places]
    assert share(right := torch.tensor(found) == MANY) > 0.6
    assert confidence.mean() < share(right)


@pytest.mark.parametrize("clearly", [0.05, 0.08, 0.15])
def test_typed_values_label_as_well_as_their_words_however_weak_or_many(reader, clearly):
    basis = (fits := reader.fit_basis(pictures(reader, "dog breed", MANY, clearly))).basis
    typed = Worded(basis, fits["dog breed"].vectors, None)
    confidence, places = typed.head.shares(basis.sample).max(dim=1)
    assert share(places == MANY) > share(typed.likely.argmax(dim=1) == MANY) - 0.03
    assert confidence.mean() < share(places == MANY)


def test_values_with_no_label_are_still_found_by_their_words(reader):
    fits, known = reader.fit_basis(pictures(reader, "dog breed", MANY, 0.15)), MANY < 10
    words, sample = fits["dog breed"].words, fits.basis.sample
    labels = F.one_hot(MANY[known], len(words.values)).float()
    head = taught(fits, words.entry.values, sample[known], labels, words.values).sorting.head
    right = head.shares(sample).argmax(dim=1) == MANY
    assert (share(right[known]), share(right[~known]) > 0.7) == (1, True)


def test_a_shared_name_goes_to_the_aspect_that_the_pictures_bear_out(reader):
    embeddings = pictures(reader, "cat breed", torch.arange(120) % 4, 0.15)
    # All lean to one horse's name, which is thus the closest word, and tells none from another.
    horse = reader.vocabulary().words["horse breed"].values[0]
    embeddings[:, -MEANING:] = F.normalize(embeddings[:, -MEANING:] + 0.2 * horse)
    fits = reader.fit_basis(embeddings)
    assert fits["horse breed"].closeness > fits["cat breed"].closeness
    assert fits["horse breed"].support < NO_SUPPORT
    assert fits.best(fits.vocabulary.called("breed")).name == "cat breed"


def test_typed_values_that_mix_two_kinds_of_picture_count_little(reader):
    kinds, words = torch.arange(150) % 3, reader.vocabulary().words["dog breed"].values
    basis = reader.fit_basis(pictures(reader, "dog breed", kinds, 0.1)).basis
    # One word fits two kinds, and another fits none.
    vague = torch.stack([F.normalize(words[0] + words[1], dim=0), words[2], words[30]])
    assert Worded(basis, vague, None).weight < 0.5 < Worded(basis, words[:3], None).weight
