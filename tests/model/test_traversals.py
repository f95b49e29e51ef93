import pytest
import torch
from toys import pixels, small_model

from aspect_fsl import InputError
from aspect_fsl.model.traversals import TRAVERSALS

ANY_SET = [name for name in TRAVERSALS if name != "ctm"]


@pytest.mark.parametrize("pooling", ["detailed", "none"])
@pytest.mark.parametrize("traversal", TRAVERSALS)
class TestContract:
    @pytest.fixture
    def model(self, traversal, pooling):
        return small_model(traversal=traversal, pooling=pooling, backbone="cnn4")

    def test_the_mask_depends_on_the_examples(self, model):
        query, candidates = pixels(2), pixels(2, 3)
        first, second = (model(query, candidates, pixels(2, 6) * scale) for scale in (1, 3))
        assert first.distances.shape == first.logits.shape == (2, 3)
        assert first.mask.ndim == 4
        assert (first.mask >= 0).all()
        assert (first.mask != second.mask).any()

    def test_a_result_does_not_depend_on_its_batch(self, model):
        query, candidates = pixels(3), pixels(3, 6)
        alone = model(query[:1], candidates[:1]).distances
        torch.testing.assert_close(
            model(query, candidates).distances[:1], alone, rtol=1e-3, atol=1e-6
        )

    def test_the_support_form_takes_the_candidates_as_examples(self, model):
        query, candidates = pixels(2), pixels(2, 6)
        torch.testing.assert_close(
            model(query, candidates).mask, model(query, candidates, candidates).mask
        )

    def test_equal_shots_count_as_one(self, model):
        query, candidates = pixels(2), pixels(2, 6)
        shots = candidates[:, :, None].expand(-1, -1, 3, -1, -1, -1)
        torch.testing.assert_close(
            model(query, shots).distances, model(query, candidates).distances, rtol=1e-3, atol=1e-6
        )

    def test_gradients_reach_every_weight_and_stay_finite_for_identical_images(self, model):
        same = pixels(1).expand(2, -1, -1, -1)
        model.train()(same, same[:, None].expand(-1, 6, -1, -1, -1)).distances.sum().backward()
        assert all(weights.grad.isfinite().all() for weights in model.parameters())


@pytest.mark.parametrize("traversal", ANY_SET)
@pytest.mark.parametrize("count", [2, 3, 9])
def test_order_and_padding_of_examples_do_not_matter(traversal, count):
    model = small_model(traversal=traversal)
    embeddings = torch.randn(12, 64)
    query = torch.tensor([0])
    candidates = torch.tensor([[1, 2]])
    examples = torch.arange(3, 3 + count)
    mixed = torch.cat([torch.tensor([-1]), examples.flip(0), torch.tensor([-1])])
    torch.testing.assert_close(
        model.compare(embeddings, query, candidates, examples[None]).distances,
        model.compare(embeddings, query, candidates.flip(1), mixed[None]).distances.flip(1),
    )


def test_spread_weighs_the_dimension_in_which_the_examples_differ():
    examples = torch.zeros(1, 4, 1, 64, 1, 1)
    examples[0, :, 0, 7, 0, 0] = torch.tensor([0.0, 5.0, 0.0, 5.0])
    mask = small_model().traversal(examples, torch.ones(1, 4, dtype=torch.bool))
    assert mask.argmax() == 7


def test_ctm_is_a_channel_softmax_of_16_over_a_fixed_number_of_members():
    model = small_model(traversal="ctm", backbone="cnn4")
    mask = model(pixels(1), pixels(1, 6)).mask
    assert mask.shape == (1, 16, 6, 6)
    torch.testing.assert_close(mask.sum(dim=1), torch.ones(1, 6, 6))
    with pytest.raises(InputError, match="exactly 6"):
        model(pixels(1), pixels(1, 5))
