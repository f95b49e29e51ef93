"""Make an index: of a folder, a feed, a bucket or a Dataset, or as a copy of another."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from aspect_fsl.data.joining import TableFile
from aspect_fsl.encoding.devices import is_main_process
from aspect_fsl.ingest.backbone import asked_model
from aspect_fsl.ingest.build import CONNECTIONS, Build
from aspect_fsl.ingest.copy import copied
from aspect_fsl.ingest.fetching.addresses import as_source
from aspect_fsl.ingest.folder import ingest_folder
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.handing_on import taken_in
from aspect_fsl.search.index import Index, index_over
from aspect_fsl.search.own_words import add_entries
from aspect_fsl.search.query import prepare, usual_codes
from aspect_fsl.search.refitting import refit_outdated
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores import is_url, store_at
from aspect_fsl.stores.base import View
from aspect_fsl.stores.batch import Batch, Space
from aspect_fsl.stores.settings import DATASET
from aspect_fsl.vocabulary.entries import Entry, read_entries

if TYPE_CHECKING:
    import datasets


def build_index(
    folder: "str | os.PathLike[str] | datasets.Dataset | datasets.DatasetDict | datasets.Column",
    output: str | os.PathLike[str],
    *,
    model: AspectCTMModel | str | os.PathLike[str] | None = None,
    precision: str | None = None,
    skip_unreadable: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    table: str | os.PathLike[str] | None = None,
    file_column: str | None = None,
    multiple: Sequence[str] | None = None,
    encoding: str | None = None,
    backbone: str | None = None,
    image_size: int | None = None,
    regions: bool | None = None,
    vocabulary: str | os.PathLike[str] | None = None,
    decimal: str | None = None,
    ray: str | None = None,
    connections: int = CONNECTIONS,
    private_hosts: bool = False,
) -> Index:
    """Index every image below `folder`. If `output` is an index, only what it lacks is encoded.

    Args:
        folder: Or an `s3://` or `gs://` prefix, or a feed: a table whose `file_column` holds URLs.
            Or a `datasets.Dataset`, a `DatasetDict` or an image column. The other columns are then the
            table, and a picture's name is its `file_name` cell, or its path, or such as `row 12`.
        output: A folder, or the URL of a collection in PostgreSQL.
        model: The index's own if omitted, or else the default. An index refuses another encoder.
            What a model was taught becomes saved aspects, unless the index has some of those names.
        precision: Of the backbone. The default is `auto` for a tower of transformers, and else `fp32`.
        overwrite: Take another encoder, precision or folder. All that you gave the index is kept.
        table: CSV, JSON Lines, parquet or Excel. Default: the one from before, or a `metadata.*`.
        file_column: Its column of paths, names or ids. Default: the only one that names pictures.
            Of a Dataset, its image column.
        multiple: Columns whose cells hold several values, as in `red; white`.
        encoding: Of the table. Default: as before, or UTF-8.
        backbone, image_size: In place of `model`, the default one with another SigLIP, CLIP or DINOv2,
            or at another size than the backbone's own.
        regions: Whether to store parts of each picture. Default: as before, or if the model can.
        vocabulary: A TOML file of your own aspects in words. They replace those of their names.
        decimal: `point` or `comma`, for a table in which 1.200 could be either. Default: as before.
        ray: The address of a Ray cluster that fetches and encodes, or `local` to start one.
        connections: The most that are open to one host.
        private_hosts: Let a feed lead to private addresses, and redirect from https to http.
    """
    source, dataset = _source(folder, table, ray)
    is_feed = isinstance(source, Path) and source.is_file()
    if isinstance(source, Path) and not source.exists():
        raise InputError(f"{source} is not a folder or a file; check the path.")
    if is_feed and table is not None:
        raise InputError(f"{source} is a file, and so the table itself; leave out --table.")
    if connections < 1:
        raise InputError("--connections is at least 1.")
    given = None if is_feed or dataset is not None else TableFile.given(table, file_column)
    entries = None if vocabulary is None else read_entries(vocabulary)
    model = asked_model(model, backbone, image_size, device)
    options = precision, skip_unreadable, overwrite, device, given, multiple, encoding, regions
    fetching = ray, connections, dataset, private_hosts
    build = Build(source, output, model, *options, decimal, file_column, *fetching)
    *_, collection = build_in_stages(build, entries)
    return index_over(collection, Index)


def _source(given: object, table: object, ray: str | None) -> tuple[Path | str, object]:
    """And the Dataset, if it is one."""
    if isinstance(given, str | os.PathLike):
        return as_source(given), None
    from aspect_fsl.data.dataset_columns import check_dataset

    check_dataset(given)
    if table is not None:
        raise InputError("A Dataset's columns are its table; add yours to it, and leave out table.")
    if ray:
        raise InputError("Ray takes a folder, a feed or a bucket; leave out ray for a Dataset.")
    return DATASET, given


def build_in_stages(
    build: Build,
    vocabulary: Mapping[str, Entry] | None = None,
    first: int | None = None,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> Iterator[Collection]:
    """The collection, each time that it has grown. See `ingest_folder`."""
    collection = Collection(store_at(build.output), build.device)

    @torch.no_grad()
    def spaces(view: View) -> Iterator[Space]:
        """Each service would have to derive them."""
        yield from _spaces(Snapshot(view, collection.memory, build.device))

    if build.ray or not isinstance(build.source, Path) or build.source.is_file():
        from aspect_fsl.ingest.fetching.run import ingest_fetched

        stages = iter([ingest_fetched(build, collection.store, spaces)])
    else:
        stages = ingest_folder(build, collection.store, spaces, first, progress)
    for encoder in stages:
        # Loading it again would take seconds. A caller's own model may yet change.
        if encoder.model is not build.model and not build.ray:
            collection.memory.put("model", encoder.stored.name, encoder.model)
        if vocabulary and is_main_process():
            add_entries(collection, vocabulary)
            vocabulary = None
        if encoder.model.taught and is_main_process():
            collection.change(partial(taken_in, encoder.model))
        if is_main_process():
            refit_outdated(collection)
        yield collection
    if collection.store.path and is_main_process():
        # The index is whole, whether or not this works.
        with suppress(InputError):
            prepare(collection)


def _spaces(now: Snapshot) -> Iterator[Space]:
    return (each.rows.space for each in usual_codes(now))


def copy_index(path: str, url: str, overwrite: bool = False) -> Index:
    if is_url(path) or not is_url(url):
        raise InputError(
            "Copy from an index's folder to a URL such as postgresql://user@host/database."
        )
    with Collection.at(path, None).now() as source:

        def everything(old: View | None) -> Batch:
            if old is not None:
                raise InputError(
                    f"{old.title} exists; name another after #, or index into it. --overwrite replaces "
                    "it, with all that was added or saved there."
                )
            return replace(copied(source.view), spaces=lambda _: _spaces(source))

        store_at(url, replacing=overwrite).append(everything)
    return Index(url)
