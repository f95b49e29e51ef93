"""One encoder, with the threads that fetch for it. It is the same on one machine and on Ray."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from aspect_fsl.data.content import content_hash
from aspect_fsl.encoding.devices import keep_freed_memory, most_workers
from aspect_fsl.encoding.features import batch_size
from aspect_fsl.ingest.encoder import Encoder
from aspect_fsl.ingest.fetching.ledger import Job, Problem
from aspect_fsl.ingest.fetching.source import Source, Unfetched
from aspect_fsl.ingest.fetching.web import THREADS
from aspect_fsl.ingest.thumbnails import SMALL, as_jpeg
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import part_used, read_pixels
from aspect_fsl.stores.batch import Embeddings, File, among

# So many pictures are fetched ahead of the encoder, at least.
AHEAD = 64
# Of one batch: its pictures to encode, all its pictures, and their bytes.
MOST_ENCODED, MOST_PICTURES, MOST_HELD = 64, 512, 32 * 2**20
Part = TypeVar("Part")
Result = TypeVar("Result")


@dataclass
class Done:
    """
    Attributes:
        new: Those of the `files` whose content was fetched.
        misread: The hashes that were encoded again.
        parts: Each name with the pages or bands that were used, if it has several.
    """

    files: list[File] = field(default_factory=list)
    new: list[File] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    embeddings: list[Embeddings] = field(default_factory=list)
    thumbnails: dict[int, bytes] = field(default_factory=dict)
    misread: list[int] = field(default_factory=list)
    parts: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Work:
    """What every worker is told.

    Attributes:
        held, shown: The hashes that need no embedding, and no thumbnail, sorted. With None, none needs one.
        expected: How many pictures will probably be encoded.
        misread: From a hash and its content to whether an older release read other pixels of it.
    """

    source: Source
    held: np.ndarray
    shown: np.ndarray | None
    connections: int
    expected: int
    misread: Callable[[int, bytes], bool]


class Got(NamedTuple):
    file: File
    content: bytes | None
    is_held: bool
    is_misread: bool = False


def unordered(
    pool: ThreadPoolExecutor, job: Callable[[Part], Result], parts: Iterable[Part], most: int
) -> Iterator[Result]:
    """As they come, with so many under way. A slow one holds up no other."""
    done, waiting = queue.SimpleQueue[Future[Result]](), 0
    for part in parts:
        pool.submit(job, part).add_done_callback(done.put)
        waiting += 1
        while waiting >= most or not done.empty():
            waiting -= 1
            yield done.get().result()
    yield from (done.get().result() for _ in range(waiting))


def encoded_at_once(encoder: Encoder) -> int:
    return min(batch_size(encoder.model.config), MOST_ENCODED)


class Worker:
    """Several threads may call it at once."""

    def __init__(self, work: Work, encoder: Encoder) -> None:
        self._work, self._encoder, self._stopped = work, encoder, threading.Event()
        self._fetch = work.source.fetcher(work.connections, self._stopped)
        self._threads, self._jobs, self._encoded = torch.get_num_threads(), most_workers(), 0
        self._ahead = max(AHEAD, 2 * work.connections)
        self._fetchers = ThreadPoolExecutor(self._ahead, THREADS)
        self._encoders = ThreadPoolExecutor(
            self._jobs, initializer=torch.set_num_threads, initargs=(self._threads // self._jobs,)
        )
        keep_freed_memory()
        encoder.model.eval().backbone.to(memory_format=torch.channels_last)
        encoder.runtime.expect(work.expected)

    def close(self) -> None:
        self._stopped.set()
        self._fetchers.shutdown(wait=False, cancel_futures=True)
        self._encoders.shutdown(cancel_futures=True)
        torch.set_num_threads(self._threads)

    def __call__(self, jobs: Iterable[Job]) -> Iterator[Done]:
        got = unordered(self._fetchers, self._got, jobs, self._ahead)
        return unordered(self._encoders, self._done, self._batches(got), self._jobs + 1)

    def _got(self, job: Job) -> Got | Problem:
        try:
            content, stamp = self._fetch(job.address, job.before.stamp if job.before else "")
        except Unfetched as error:
            return Problem(job.name, f"Cannot fetch {job.name}: {error}.", error.is_gone)
        if content is None:
            assert job.before
            return Got(job.before, None, True)
        file = File(job.name, content_hash(content), job.stamp or stamp)
        is_misread = self._work.misread(file.hash, content)
        is_held = bool(among(file.hash, self._work.held)) and not is_misread
        return Got(file, content, is_held, is_misread)

    def _batches(self, got: Iterable[Got | Problem]) -> Iterator[list[Got | Problem]]:
        batch, count, size, most = list[Got | Problem](), 0, 0, encoded_at_once(self._encoder)
        for each in got:
            batch.append(each)
            if isinstance(each, Got):
                count, size = count + (not each.is_held), size + len(each.content or b"")
            if count >= most or len(batch) >= MOST_PICTURES or size >= MOST_HELD:
                # More may have changed than could be known.
                self._encoded += count
                self._encoder.runtime.expect(self._encoded)
                yield batch
                batch, count, size = [], 0, 0
        yield from filter(None, [batch])

    @torch.no_grad()
    def _done(self, batch: list[Got | Problem]) -> Done:
        done, pixels, shown = Done(), dict[int, np.ndarray](), self._work.shown
        config = self._encoder.model.config
        reading = config.image_size, config.background, config.squeezed
        for each in batch:
            if isinstance(each, Problem):
                done.problems.append(each)
                continue
            (name, hash, _), content = each.file, each.content
            try:
                if content is not None and not (each.is_held or hash in pixels):
                    pixels[hash] = read_pixels(content, *reading, name)
                    done.parts += [(name, part)] if (part := part_used(content)) else []
                if content and shown is not None and (each.is_misread or not among(hash, shown)):
                    done.thumbnails[hash] = as_jpeg(content, SMALL)
            except InputError as error:
                # A host that is down may answer with a page that says so.
                done.problems.append(Problem(name, str(error), not self._work.source.has_hosts))
                continue
            done.files.append(each.file)
            done.misread += [hash] * each.is_misread
            done.new += [each.file] * (content is not None)
        regions = self._encoder(np.stack(list(pixels.values()))) if pixels else {}
        hashes, identity = np.array(list(pixels), np.int64), self._encoder.identity
        done.embeddings = [Embeddings(identity, hashes, rows, key) for key, rows in regions.items()]
        return done
