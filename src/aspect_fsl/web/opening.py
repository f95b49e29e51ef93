"""An index that is built in the background while the explorer already serves."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from aspect_fsl.ingest.build import Build
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.vocabulary import Entry
from aspect_fsl.search.build import build_in_stages
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.index import index_over
from aspect_fsl.search.served import ServedIndex
from aspect_fsl.stores.base import Unavailable
from aspect_fsl.web.lanes import noting

FIRST_STAGE = 36


class Opening:
    """
    Attributes:
        progress: Whether it is `busy`, how many pictures are `done` of the `total`, and any `error`.
        model: The one that the user named. Unlike the index's copy, it knows where its training data lies.
        notes: The warnings so far.
    """

    def __init__(
        self, index: ServedIndex | None = None, model: AspectCTMModel | None = None
    ) -> None:
        self.index, self.model, self.notes = index, model, list[str]()
        self.progress: dict[str, Any] = {"busy": False, "done": 0, "total": 0, "error": None}

    def __call__(self) -> ServedIndex:
        if self.index is None:
            raise Unavailable(self.progress["error"] or "The first pictures are still being read.")
        return self.index

    def start(
        self,
        build: Callable[[], Build],
        vocabulary: Mapping[str, Entry] | None = None,
        say: Callable[[str], None] = lambda _: None,
    ) -> None:
        """
        Args:
            say: Is told the warnings and any error, as the page is.
        """
        self.progress["busy"] = True
        threading.Thread(target=self._build, args=(build, vocabulary, say), daemon=True).start()

    def _stages(self, build: Build, vocabulary: Mapping[str, Entry] | None) -> Iterator[Collection]:
        """What an earlier run has read comes first. If that is damaged, the build mends it or says so."""
        with suppress(InputError):
            yield Collection.at(build.output, build.device)
        yield from build_in_stages(
            build,
            vocabulary,
            FIRST_STAGE,
            lambda done, total: self.progress.update(done=done, total=total),
        )

    def _build(
        self,
        build: Callable[[], Build],
        vocabulary: Mapping[str, Entry] | None,
        say: Callable[[str], None],
    ) -> None:
        said = set[str]()
        try:
            with noting(self.notes):
                for collection in self._stages(build(), vocabulary):
                    self.index = index_over(collection, ServedIndex)
                    for note in dict.fromkeys(each for each in self.notes if each not in said):
                        said.add(note)
                        say(f"warning: {note}")
        except (InputError, OSError) as error:
            self.progress["error"] = str(error)
            say(f"error: {error}")
        except Exception as error:
            self.progress["error"] = (
                f"Reading the pictures failed ({type(error).__name__}); see the terminal."
            )
            raise
        finally:
            self.progress["busy"] = False
