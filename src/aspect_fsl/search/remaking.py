"""A saved aspect as it is loaded, and made again if the index has had another encoder since."""

from aspect_fsl.aspects.examples import sources_of
from aspect_fsl.aspects.labels import from_labels
from aspect_fsl.aspects.saved import Saved
from aspect_fsl.aspects.values import from_values
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource
from aspect_fsl.search.snapshot import Name, Snapshot
from aspect_fsl.search.triplets import of_triplets
from aspect_fsl.stores.settings import UNNAMED_ENCODER


def loaded(now: Snapshot, name: str, content: bytes) -> Saved:
    saved = Saved.from_bytes(content, name, now.reader.device).by_id(now.view)
    fits = now.settings.encoder in (saved.encoder, UNNAMED_ENCODER)
    return saved if fits else _made_again(now, name, saved)


def _made_again(now: Snapshot, name: str, saved: Saved) -> Saved:
    definition = saved.definition
    applies_to = definition.get("applies_to", ()) if now.reader.config.knows_words else ()
    if "labels" in definition:
        values, ordered = definition["values"], "ordered" in definition
        return from_labels(
            now.fits, now.view, name, saved.labels, values, applies_to, ordered=ordered
        )
    if "triplets" in definition:
        return of_triplets(now, name, saved.tensors["triplets"].cpu().numpy())
    if "model" in definition:
        raise InputError(
            f"The aspect {name} came from a model of the index's earlier encoder; index with that "
            "model again, or define the aspect anew."
        )
    if "examples" not in definition:
        values, ordered = definition["values"], "ordered" in definition
        return from_values(now.fits, now.settings.encoder, values, applies_to, ordered)
    examples: list[ImageSource] = []
    for source in sources_of(saved):
        if isinstance(source, int) and (picture := now.view.pictures([source])[0]).present:
            source = Name(picture.name)
        if source is None or isinstance(source, int):
            raise InputError(
                f"An example of {name} is gone, and the model has changed; bring it back and index "
                "again, or define the aspect with others."
            )
        examples.append(source)
    kept = {key: each for key, each in saved.tensors.items() if key.startswith(("part", "copy"))}
    embeddings = now.embed(examples) if examples else saved.tensors["examples"]
    return Saved(definition, now.settings.encoder, kept | {"examples": embeddings})
