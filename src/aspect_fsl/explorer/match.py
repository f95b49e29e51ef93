"""The thesis's task, with an index's model."""

from typing import Any

from aspect_fsl.model import reading
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.task_forms import choose_examples
from aspect_fsl.search.snapshot import Snapshot


def match(
    now: Snapshot,
    query: ImageSource,
    candidates: list[ImageSource],
    examples: list[ImageSource] | None,
) -> dict[str, Any]:
    embeddings = now.embed([query, *candidates, *choose_examples(candidates, examples)])
    reader, shown = now.reader, embeddings[1 + len(candidates) :]
    distances = reading.match_distances(reader, embeddings, len(candidates))
    return {
        "scores": (-distances / reader.config.temperature).softmax(dim=0).tolist(),
        "aspect": reading.read_aspect(reader, shown, warn_of_many=bool(examples)),
    }
