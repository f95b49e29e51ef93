"""A collection in a folder.

Whatever a write names is on disk before SQLite commits it, and what it replaces is deleted afterwards.
So a writer that is killed leaves the old index or the new.
"""

import json
import re
import shutil
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock, Timeout

from aspect_fsl.model.errors import InputError, check_format_version
from aspect_fsl.storage import naming_write_faults, staged, sync, write_text
from aspect_fsl.stores.base import LOST_TABLE, Store, Unavailable, View
from aspect_fsl.stores.batch import WHOLE, WINDOWS, Batch, Embeddings, File
from aspect_fsl.stores.folder.embeddings import Mapped, extend, files_of, mapped
from aspect_fsl.stores.folder.fetched import FETCHED, Fetched
from aspect_fsl.stores.folder.given import GIVEN, Given, GivenIsLost
from aspect_fsl.stores.folder.schema import FORMAT_VERSION
from aspect_fsl.stores.folder.table import read_table, write_table
from aspect_fsl.stores.folder.view import FolderView
from aspect_fsl.stores.settings import Settings

if TYPE_CHECKING:
    from aspect_fsl.stores.folder.versions_1_2 import OlderIndex

MANIFEST = "index.json"
OWN_FILE = re.compile(
    r"\.?(model|embeddings|table|derived|files|hashes|journal|aspect|changes|copies|fetched)-[0-9a-f]{24}.*"
)
# In seconds, for another writer: of one change, and of a run that has encoded pictures.
PATIENCE, PATIENCE_OF_A_RUN = 10, 120


class Folder(Store):
    path: Path

    def __init__(self, path: Path) -> None:
        self.path, self._given, self._lock = path, Given(path / GIVEN), threading.Lock()
        self._view: FolderView | None = None
        self._older: OlderIndex | None = None
        self._stamp: object = None
        self._is_writing = False
        self._patience, self._fetched = PATIENCE, Fetched(path / FETCHED)

    def _manifest(self) -> dict[str, Any]:
        """Empty if it is lost, damaged or not ours."""
        try:
            content = (self.path / MANIFEST).read_bytes()
            found = json.loads(content) if re.search(rb'"model-[0-9a-f]{24}"', content) else {}
            version = found["format_version"]
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return {}
        check_format_version(version, FORMAT_VERSION, f"The index {self.path}")
        return found

    def exists(self) -> bool:
        return self._given.file.exists() or bool(self._manifest())

    @contextmanager
    def remains(self) -> Iterator[View | None]:
        with self._lock:
            # While this store itself writes, no other can. Asking SQLite would wait for the disk.
            if not self._is_writing:
                stamp = self._given.stamp()
                if stamp != self._stamp or self._view is None or self._view.lost:
                    self._read()
                    self._stamp = stamp
            # An index that was moved or deleted goes on from what is mapped.
            view = self._view
        yield view

    def _read(self) -> None:
        if self._given.file.exists():
            self._view, self._older = self._caught_up(), None
        elif (manifest := self._manifest()).get("settings"):
            raise GivenIsLost(self._given.file, "it is gone")
        elif manifest:
            from aspect_fsl.stores.folder.versions_1_2 import OlderIndex

            self._older = OlderIndex.at(self.path, manifest, self._older)
            # Another process may have upgraded it, and deleted what was being read.
            self._view = self._caught_up() if self._given.file.exists() else self._older.view

    def _caught_up(self) -> FolderView:
        old = None if self._view is None or self._view.lost else self._view
        if not (changes := self._given.changes(None if old is None else old.version)):
            assert old is not None
            return old
        regions, before = {}, {} if old is None or changes.everything else old.mapped
        with suppress(FileNotFoundError):
            files = files_of(self.path, changes.settings.encoder)
            regions = {region: mapped(file, before.get(region)) for region, file in files.items()}
        arguments = self.path, changes, regions, self._copy_of
        if old is not None and not changes.everything:
            if old.grew_into(regions.get(WHOLE)):
                return FolderView(*arguments, old)
            self._view = None
            return self._caught_up()
        self._manifest()
        table = read_table(self.path / changes.table_file) if changes.table_file else {}
        view = FolderView(*arguments, table or {}, [LOST_TABLE] * (table is None))
        # Else a writer has replaced those files just now.
        return view if not (view.lost and self._given.changes(view.version)) else self._caught_up()

    def _copy_of(self, hash: int) -> bytes | None:
        return self._given.copy_of(hash) or self._fetched.thumbnail(hash)

    def nothing_here(self) -> InputError:
        return self._lost_manifest() or InputError(
            f"{self.path} is no finished index; build one with aspect-fsl index."
        )

    def _lost_manifest(self) -> InputError | None:
        """In version 2, only the manifest says what the user's files are."""
        kinds = ("aspect-*.safetensors", "changes-*.sqlite", "copies-*.sqlite", "table-*.parquet")
        if not any(
            OWN_FILE.fullmatch(file.name) for each in kinds for file in self.path.glob(each)
        ):
            return None
        return InputError(
            f"The index {self.path}, of version 2, has lost {MANIFEST}, which names its aspects and added "
            "pictures; restore that file from a backup, or index to another --output."
        )

    @contextmanager
    def _locked(self, patience: float, lock: str = ".lock") -> Iterator[None]:
        try:
            with FileLock(self.path / lock, timeout=patience):
                yield
        except Timeout:
            raise Unavailable(
                f"Another process is writing the index {self.path}; wait until it ends."
            ) from None

    @contextmanager
    def building(self, overwrite: bool) -> Iterator[None]:
        self._refuse_foreign_files()
        new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        with self._locked(0, ".building"):
            with self._locked(2), naming_write_faults(self.path):
                try:
                    self._upgrade()
                    if self.exists():
                        self._given.check()
                except GivenIsLost:
                    if not overwrite:
                        raise
                    self._salvage()
            self._fetched.mend()
            self._patience = PATIENCE_OF_A_RUN
            try:
                yield
            finally:
                self._patience = PATIENCE
                if new and not any(self.path.glob("[!.]*")):
                    shutil.rmtree(self.path, ignore_errors=True)

    def _refuse_foreign_files(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"--output {self.path} is a file; name a folder.")
        if not self.path.is_dir() or self._manifest():
            return
        names = sorted(each.name for each in self.path.iterdir() if each.name[0] != ".")
        foreign = [name for name in names if not OWN_FILE.fullmatch(name)]
        if any(name.endswith(GIVEN) for name in names) and len(foreign) < len(names):
            return
        if lost := self._lost_manifest():
            raise lost
        # Beside our own files, a manifest is ours too, however damaged.
        if foreign and (foreign != [MANIFEST] or len(names) == 1):
            raise InputError(
                f"{self.path} holds other files, such as {foreign[0]}; name a new folder."
            )

    def _salvage(self) -> None:
        from aspect_fsl.stores.folder.salvage import salvage

        self._given.close()
        self._view = known = None
        with suppress(KeyError, TypeError):
            known = Settings.from_json(self._manifest()["settings"])
        report = salvage(self._given.file, known)
        if not self._given.file.exists():
            (self.path / MANIFEST).unlink(missing_ok=True)
        warnings.warn(report, stacklevel=2)

    def _upgrade(self) -> None:
        """The caller holds the lock."""
        with self.remains():
            older = self._older
        if older and not self._given.file.exists():
            self._write(older.as_batch())
        elif self._given.file.exists():
            self._given.upgrade()

    def keep(self, embeddings: Embeddings) -> None:
        with self._locked(PATIENCE_OF_A_RUN), naming_write_faults(self.path):
            extend(self.path, embeddings)

    def holds(self, encoder: str, region: int = WHOLE) -> np.ndarray:
        rows = mapped(files_of(self.path, encoder).get(region))
        places = np.unique(rows.places(rows.hashes))
        return rows.hashes[places[rows.sound(places)]]

    def keep_fetched(self, files: Sequence[File], thumbnails: Mapping[int, bytes]) -> None:
        with naming_write_faults(self.path):
            self._fetched.keep(files, thumbnails)

    def fetched(self) -> Iterator[File]:
        return self._fetched.files()

    def thumbnails(self) -> np.ndarray:
        return self._fetched.hashes()

    def append(self, make: Callable[[View | None], Batch]) -> None:
        with self._locked(self._patience), naming_write_faults(self.path):
            self._upgrade()
            with self.remains() as view:
                if view is not None and not self._given.file.exists():
                    raise self.nothing_here()
                self._is_writing = True
                try:
                    self._write(make(view))
                finally:
                    self._is_writing = False

    def _write(self, batch: Batch) -> None:
        written, table = self._write_embeddings(batch), None
        if batch.model_files:
            (folder := self.path / batch.settings.model.name).mkdir(exist_ok=True)
            for name, content in batch.model_files.items():
                with staged(folder / name) as file:
                    file.write_bytes(content)
        if (stated := batch.as_table()) is not None:
            table = f"table-{uuid.uuid4().hex[:24]}.npz"
            write_table(self.path / table, stated)
            written.append(self.path / table)
        for file in [*written, self.path] * bool(written or batch.model_files):
            sync(file)
        if self._given.file.exists():
            self._given.write(batch, table)
        else:
            with staged(self._given.file) as file:
                (first := Given(file)).create()
                first.write(batch, table)
            sync(self.path.resolve().parent)
        # The write counts now. What fails from here on, the next one tries again.
        with suppress(OSError):
            self._write_manifest(batch.settings)
            if batch.whole:
                self._drop_stale_files()
                self._fetched.finish(self._given.file)

    def _write_embeddings(self, batch: Batch) -> list[Path]:
        """Gives the files that pictures may newly depend on, which `keep` has not synced."""
        known: dict[int, Mapped] = {}
        files = files_of(self.path, batch.settings.encoder)
        for new in batch.embeddings:
            rows = known[new.region] = known.get(new.region) or mapped(files.get(new.region))
            if (lacking := ~rows.sound(rows.places(new.hashes))).any():
                extend(self.path, new._replace(hashes=new.hashes[lacking], rows=new.rows[lacking]))
        every = self.path.glob(f"embeddings-{batch.settings.encoder}-*")
        return list(every) if known or batch.whole else []

    def _write_manifest(self, settings: Settings) -> None:
        """It marks the folder for every release, and remembers the model if all else is lost."""
        lasting = replace(settings, columns=[], sample=[], unsampled=0, next_id=0, built="")
        manifest = {"format_version": FORMAT_VERSION, "settings": lasting.to_json()}
        if manifest != self._manifest():
            write_text(self.path / MANIFEST, json.dumps(manifest, indent=2) + "\n")

    def _drop_stale_files(self) -> None:
        settings, table = self._given.state()
        regions = [WHOLE, WINDOWS] if settings.regions else [WHOLE]
        used = [f"embeddings-{settings.encoder}-{region}-" for region in regions]
        used += [f"derived-{settings.encoder}-", settings.model.name, str(table)]
        used += [FETCHED]
        for file in self.path.iterdir():
            if OWN_FILE.fullmatch(file.name) and not file.name.startswith(tuple(used)):
                # Windows refuses while a reader has the file mapped.
                with suppress(PermissionError):
                    shutil.rmtree(file) if file.is_dir() else file.unlink()
