"""The card of a taught model."""

import re
from collections.abc import Mapping
from typing import Any

from huggingface_hub import ModelCardData

from .backbones import repository_of
from .sorting import NO_VALUE
from .taught import TaughtAspect

USE = """## Use

```python
from PIL import Image
from aspect_fsl import AspectCTMModel

repo_id = "."  # this folder
pictures = [Image.new("RGB", (64, 64), "red")]  # yours: paths, PIL images or a Dataset's column
model = AspectCTMModel.from_pretrained(repo_id)
{calls}
```

Without the package, after `pip install transformers timm`, the same model comes from
`AutoModel.from_pretrained(repo_id, trust_remote_code=True)`. `Index.define(name, model=repo_id)` takes it
into an index, and `aspect-fsl export MODEL --onnx FILE` writes it as one file for ONNX Runtime."""

HOLDS = """## What it holds of the pictures

It holds no picture, file name or path. It does hold the names of its values, and embeddings of up to
{count:,} of the pictures, to compare new ones with. Whoever has the model can tell whether a picture is among
those, and can recover roughly what they show. If the pictures are private, keep the model private."""

LIMITS = """## Limits

- It is for pictures like those that it was taught on. Another camera or light lowers its accuracy.
- A value that nobody labelled is taken for the most similar one that somebody did.
- The backbones keep their own licences."""


def as_markdown_text(value: object) -> str:
    """Text that Markdown and HTML show as it is, also inside a table's cell."""
    line = " ".join(str(value).split())
    text = re.sub(r"[&<>\[\]`*|\\#!~${}@]|:(?=\S)", lambda found: f"&#{ord(found[0])};", line)
    return text.replace("_", "\\_")


def taught_card(config: Any, aspects: Mapping[str, TaughtAspect]) -> str:
    """`config` is the one that is saved with them."""
    published = config.published or {}
    sources = {repository_of(each["id"]): each["revision"] for each in published.values()}
    only = next(iter(aspects.values())) if len(aspects) == 1 else None
    sorts = bool(only and only.sorting)
    header = ModelCardData(
        library_name="transformers",
        pipeline_tag="image-classification" if sorts else "image-feature-extraction",
        tags=["aspect-fsl", "few-shot-learning"],
        base_model=list(filter(None, sources)) or None,
    )
    argument = "" if only else ", aspect=next(iter(model.taught))"
    calls = ["print(model.predict(pictures))"] * sorts
    calls += [
        f"vectors = model.encode(pictures{argument})  # their squared distance is the aspect's"
    ]
    named = [f"- {as_markdown_text(name)} at revision `{own}`" for name, own in sources.items()]
    sections = [
        f"---\n{header}\n---",
        f"# {as_markdown_text(', '.join(aspects))}",
        "An aspect-fsl model. An *aspect* is a respect in which pictures are alike.",
        USE.format(calls="\n".join(calls)),
        *(line for name, each in aspects.items() for line in _about(name, each)),
        HOLDS.format(count=sum(each.record["pictures"] for each in aspects.values())),
        *["## Backbones", "These are fetched when it is loaded:", "\n".join(named)] * bool(named),
        LIMITS,
    ]
    return "\n\n".join(sections) + "\n"


def _about(name: str, aspect: TaughtAspect) -> list[str]:
    quality, lines = aspect.record.get("quality") or {}, [f"## The aspect {as_markdown_text(name)}"]
    if not (sorting := aspect.sorting):
        lines += ["It has no values, and gives vectors."]
        if quality.get("agreement") is not None:
            lines += [
                f"It was taught by {quality['triplets']:,} choices, and agrees with "
                f"{quality['agreement']:.0%} of held-out ones. Chance is 50%."
            ]
        return lines
    counts = aspect.record.get("counts", {})
    rows = [
        f"| {as_markdown_text(label)}{' (gives None)' * (value == NO_VALUE)} | {counts.get(value, 0):,} |"
        for label, value in zip(aspect.labels, sorting.values, strict=True)
    ]
    lines += ["Its values are ordered, and each picture gets a `position` along them."] * bool(
        sorting.head.position
    )
    lines += ["\n".join(["| value | labelled pictures |", "| --- | --- |", *rows])]
    if "expected_accuracy" not in quality:
        return [*lines, "Its expected accuracy is not known, since no labels tested it."]
    low, high = quality["expected_interval"]
    lines += [
        f"**Expected accuracy: {quality['expected_accuracy']:.0%}** (90% interval: {low:.0%} to {high:.0%}), "
        f"on other pictures of the same collection. Chance is {1 / len(sorting.values):.0%}. This is "
        f"an estimate from {quality['labels']:,} labels, and no result on a test set."
    ]
    pairs = [" and ".join(map(as_markdown_text, each)) for each in quality["confused"]]
    return lines + [f"It most confuses {'; '.join(pairs)}."] * bool(pairs)
