import json

import pytest
from huggingface_hub import DatasetCard, ModelCard
from markdown_it import MarkdownIt

from aspect_fsl import AspectCTMConfig
from aspect_fsl.hub.model_card import model_card


def test_a_run_writes_its_results_beside_their_controls(trained):
    card = ModelCard.load(trained / "README.md")
    report = AspectCTMConfig.from_pretrained(trained).provenance["results"]
    values = {each.metric_type: each.metric_value for each in card.data.eval_results}
    assert values["fsl_accuracy"] == pytest.approx(report["fsl_accuracy"], abs=1e-4)
    assert values["fsl_accuracy_chance"] == 0.5
    assert values["flip_accuracy_context_free"] == 0
    assert all(word in card.text for word in ("Trinh", "CTM", "## Limits", "test\\_resnet"))


def test_a_pretrained_backbone_is_the_base_model(trained):
    config = AspectCTMConfig.from_pretrained(trained, backbone="resnet18.a1_in1k")
    config.provenance["training"]["pretrained"] = True
    assert model_card(config, "m").data.base_model == "timm/resnet18.a1_in1k"


@pytest.mark.parametrize(
    "name",
    [
        "a|b",
        "<script>x</script>",
        "[a](http://b)",
        "*a* `b` _c_",
        "{{ 7 * 7 }}",
        "a\\",
        "a: #b &lt;",
    ],
)
def test_users_names_stay_text(trained, name):
    config = AspectCTMConfig.from_pretrained(trained)
    stored = json.dumps(config.provenance)
    for word in ("colour", "session", "toys"):
        stored = stored.replace(f'"{word}"', json.dumps(name))
    config.provenance = json.loads(stored)
    card = ModelCard(str(model_card(config, f"{name}\n---\n")))
    assert card.data.eval_results[0].dataset_name == name
    blocks = MarkdownIt().enable("table").parse(card.text)
    pieces = [child for block in blocks for child in block.children or []]
    assert {piece.type for piece in pieces} & {"html_inline", "link_open", "image"} == set()
    # Its rows for matching and for search.
    assert [piece.content for piece in pieces].count(name) == 2
    assert sum(name in piece.content for piece in pieces) == 6


def test_the_data_set_card_lists_configs_and_shows_a_picture(shapes):
    card = DatasetCard.load(shapes / "README.md")
    assert [each["config_name"] for each in card.data["configs"]][:3] == [
        "images",
        "episodes",
        "episodes-unseen",
    ]
    assert all(
        word in card.text for word in ("validation 2,000", "rhombus", "(attributes.png)", "Trinh")
    )
    assert (shapes / "attributes.png").exists()
