"""Copy an index into PostgreSQL, in one transaction."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from psycopg import sql
from psycopg.types.json import Json, Jsonb
from tqdm.auto import tqdm

from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import Record, View
from aspect_fsl.stores.database import FORMAT_VERSION, MARK, TABLES, Database, Session
from aspect_fsl.stores.files import new_name
from aspect_fsl.stores.model_copy import MODEL_FILES


def copy_into(
    url: str,
    view: View,
    model: Path,
    identity: str,
    picture: Callable[[Record], bytes | None],
    overwrite: bool,
) -> None:
    """
    Args:
        model: The folder of the index's model.
        picture: A JPEG to show a picture by, if there is one.
    """
    database, sample, ids = Database(url), view.sample(), view.select({})
    settings = {
        **{
            key: view.settings[key]
            for key in ("precision", "published", "table")
            if key in view.settings
        },
        **{"model": new_name("model"), "identity": identity, "folder": os.fspath(view.folder)},
        **{"columns": view.columns, "type": sample.dtype.str, "shape": sample.shape[1:]},
    }
    with database.session(writing=True) as ask:
        _new_schema(ask, database.title, overwrite)
        ask(
            "INSERT INTO {state} VALUES (%s, 0, %s, 0, %s, %s)",
            FORMAT_VERSION,
            len(ids),
            Json(settings),
            sample.tobytes(),
        )
        for file in (model / name for name in MODEL_FILES if (model / name).exists()):
            ask("INSERT INTO {model} VALUES (%s, %s)", file.name, file.read_bytes())
        for name, content in view.aspects.items():
            ask("INSERT INTO {aspects} VALUES (%s, %s)", name, content)
        shown: set[int] = set()
        parts = np.array_split(ids, len(ids) // 500 + 1)
        for part in tqdm(
            parts, desc="Copying", unit="batch", disable=len(parts) < 3, mininterval=1
        ):
            records = view.records(part)
            rows = (
                (os.fsencode(each.name), each.hash, Jsonb(each.row), embedding.tobytes())
                for each, embedding in zip(records, view.embeddings(part), strict=True)
            )
            types = ["bytea", "int8", "jsonb", "bytea"]
            ask.copy(
                "COPY {pictures} (name, hash, cells, embedding) FROM STDIN (FORMAT BINARY)",
                rows,
                types,
            )
            new = {each.hash: each for each in records if each.hash not in shown}
            shown |= new.keys()
            copies = ((hash, jpeg) for hash, each in new.items() if (jpeg := picture(each)))
            ask.copy("COPY {copies} FROM STDIN (FORMAT BINARY)", copies, ["int8", "bytea"])
        ask("ANALYZE {pictures}")


def _new_schema(ask: Session, title: str, overwrite: bool) -> None:
    ask("CREATE EXTENSION IF NOT EXISTS vector")
    schema = sql.Identifier(ask.name)
    if found := ask(
        "SELECT obj_description(oid, 'pg_namespace') FROM pg_namespace WHERE nspname = %s", ask.name
    ):
        if found[0][0] != MARK:
            raise InputError(
                f"{title} is a schema that aspect-fsl did not make; name another after #."
            )
        if not overwrite:
            raise InputError(
                f"{title} exists; pass --overwrite to replace it, with all that was added or saved there."
            )
        ours = ["state", "model", "aspects", "pictures", "copies", "spaces"]
        ours += [f"vectors_{key}" for (key,) in ask("SELECT key FROM {spaces}")]
        # Without CASCADE, so that nothing of the user's goes with them.
        ask(
            "DROP TABLE {ours}",
            ours=sql.SQL(", ").join(sql.Identifier(ask.name, each) for each in ours),
        )
    else:
        ask(
            "CREATE SCHEMA {schema}; COMMENT ON SCHEMA {schema} IS {mark}",
            schema=schema,
            mark=sql.Literal(MARK),
        )
    ask(TABLES)
