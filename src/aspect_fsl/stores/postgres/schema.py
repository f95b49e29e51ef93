"""A collection's tables: making them, emptying them, and upgrading older ones."""

import zlib
from typing import Any

import numpy as np
from psycopg import sql
from psycopg.types.json import Json

from aspect_fsl.model.errors import InputError, check_format_version
from aspect_fsl.stores.batch import ADDED, WHOLE
from aspect_fsl.stores.postgres.database import Session
from aspect_fsl.stores.settings import Settings, StoredModel, TableSettings

# Version 4 has the tables of 3, and further settings.
FORMAT_VERSION = 4
START = 2000
# Among the embeddings, the region of a space's rows. Its key is their encoder.
DERIVED = -1
MARK = "an aspect-fsl collection"
# `state.aspects` counts their changes. `changed` is the version at which a picture got its content.
# Only older releases read that and `spaces`, but both belong to the format.
TABLES = """
CREATE TABLE {state} (
    format_version int, version bigint, pictures bigint, aspects bigint, settings json
);
CREATE TABLE {model} (file text PRIMARY KEY, content bytea);
CREATE TABLE {aspects} (name text PRIMARY KEY, content bytea);
CREATE TABLE {pictures} (id bigint PRIMARY KEY, name bytea, hash bigint);
CREATE TABLE {copies} (hash bigint PRIMARY KEY, jpeg bytea);
CREATE TABLE {spaces} (key text PRIMARY KEY, filled_to bigint);
"""
SINCE_VERSION_2 = f"""
ALTER TABLE {{pictures}} ADD stamp text DEFAULT '{ADDED}', ADD present boolean DEFAULT true,
    ADD changed bigint DEFAULT 0, ADD stated jsonb DEFAULT jsonb_build_object(),
    ADD IF NOT EXISTS given jsonb;
ALTER TABLE {{pictures}} ADD cells jsonb GENERATED ALWAYS AS (stated || given) STORED;
CREATE INDEX ON {{pictures}} (hash);
CREATE INDEX ON {{pictures}} (changed);
CREATE TABLE {{regions}} (
    encoder text, region int, type text, shape int[], PRIMARY KEY (encoder, region)
);
CREATE TABLE {{embeddings}} (
    encoder text, region int, hash bigint, embedding bytea, PRIMARY KEY (hash, region, encoder)
);
ALTER TABLE {{embeddings}} ALTER embedding SET STORAGE EXTERNAL;
"""
# `touched` is the version of a picture's last change of any kind. An index takes no long name whole, so
# names are found and sorted by their `start`.
SINCE_VERSION_3 = f"""
ALTER TABLE {{pictures}} ADD touched bigint DEFAULT 0,
    ADD start bytea GENERATED ALWAYS AS (substring(name FOR {START})) STORED;
DROP INDEX IF EXISTS {{pictures_name_idx}};
CREATE INDEX ON {{pictures}} (start, id);
CREATE INDEX ON {{pictures}} (touched);
DELETE FROM {{spaces}};
ALTER TABLE {{spaces}} ADD space text, ADD aspect text;
"""
# It is there only while a run has not finished.
FETCHED = """
CREATE TABLE IF NOT EXISTS {fetched} (name bytea, hash bigint, stamp text, place bigserial PRIMARY KEY)
"""
OLD_VECTORS = """
SELECT relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE nspname = %s AND relkind = 'r' AND relname ~ '^vectors_[0-9a-f]{{24}}(_[0-9a-f]{{8}})?$'
AND pg_has_role(relowner, 'USAGE')
"""
OWN_TABLES = ("state", "model", "aspects", "pictures", "copies", "spaces", "regions", "embeddings")


def mark_of(ask: Session) -> str | None:
    """None if there is no such schema."""
    text = "SELECT obj_description(oid, 'pg_namespace') FROM pg_namespace WHERE nspname = %s"
    return next((mark or "" for (mark,) in ask(text, ask.name)), None)


def prepare(ask: Session, title: str, replacing: bool = False) -> None:
    """For writing: make the tables, or upgrade them. Writers take turns from here on."""
    ask("SELECT pg_advisory_xact_lock(hashtext('aspect-fsl'), hashtext(%s))", ask.name)
    if (mark := mark_of(ask)) is None:
        names = {"schema": sql.Identifier(ask.name), "mark": sql.Literal(MARK)}
        ask("CREATE SCHEMA {schema}; COMMENT ON SCHEMA {schema} IS {mark}", **names)
        return _create(ask)
    if mark != MARK:
        raise InputError(f"{title} is a schema that aspect-fsl did not make; name another after #.")
    ((written,),) = ask("SELECT format_version FROM {state} FOR UPDATE")
    check_format_version(written, FORMAT_VERSION, f"The collection {title}")
    if replacing:
        return _empty(ask, written)
    if written == 1:
        _upgrade(ask)
    if written < 3:
        ask(SINCE_VERSION_3)
    if written < FORMAT_VERSION:
        ask("UPDATE {state} SET format_version = %s, version = version + 1", FORMAT_VERSION)
        ask("ANALYZE {pictures}")
    return None


def drop_unused(ask: Session) -> None:
    """The list of a run that has finished, and the tables of pgvector that older releases searched."""
    ask("SET LOCAL lock_timeout = '2s'; DROP TABLE IF EXISTS {fetched}; DELETE FROM {spaces}")
    for (name,) in ask(OLD_VECTORS, ask.name):
        ask("DROP TABLE IF EXISTS {vectors}", vectors=ask.table(name))


def _create(ask: Session) -> None:
    ask(TABLES + SINCE_VERSION_2 + SINCE_VERSION_3)
    ask("INSERT INTO {state} VALUES (%s, 0, 0, 0, NULL)", FORMAT_VERSION)


def _empty(ask: Session, written: int) -> None:
    """Deleted rows stay as they were for readers until this commits, and the tables keep their grants."""
    tables = list(map(ask.table, OWN_TABLES))
    text = "SELECT bool_and(to_regclass(name) IS NOT NULL) FROM unnest(%s::text[]) AS name"
    if written < 3 or not ask(text, [each.as_string() for each in tables])[0][0]:
        # Without CASCADE, so that nothing of the user's goes with them.
        ask("DROP TABLE IF EXISTS {ours}", ours=sql.SQL(", ").join(tables))
        return _create(ask)
    for each in tables[1:]:
        ask("DELETE FROM {own}", own=each)
    ask("UPDATE {state} SET format_version = %s, pictures = 0, settings = NULL", FORMAT_VERSION)
    return None


def _upgrade(ask: Session) -> None:
    """Version 1 did not say what came from the folder or the table, so all of it counts as given."""
    ((old, sample),) = ask("SELECT settings, sample FROM {state}")
    ask("ALTER TABLE {pictures} RENAME cells TO given")
    ask("ALTER TABLE {pictures} ALTER id DROP IDENTITY, DROP CONSTRAINT pictures_name_key")
    ask(SINCE_VERSION_2)
    region = old["identity"], WHOLE
    ask("INSERT INTO {regions} VALUES (%s, %s, %s, %s)", *region, old["type"], old["shape"])
    ask(
        "INSERT INTO {embeddings} SELECT %s, %s, hash, embedding FROM {pictures} ORDER BY id "
        "ON CONFLICT DO NOTHING",
        *region,
    )
    # The sample's hashes were not kept, so its rows are numbered.
    rows = np.frombuffer(sample, old["type"]).reshape(-1, *old["shape"])
    numbered = ((*region, number, row.tobytes()) for number, row in enumerate(rows))
    ask.copy("{embeddings}", "text int4 int8 bytea", numbered)
    ask("DELETE FROM {copies} c WHERE NOT EXISTS (SELECT FROM {pictures} p WHERE p.hash = c.hash)")
    ask("ALTER TABLE {pictures} DROP embedding; ALTER TABLE {state} DROP sample")
    ask("ANALYZE {pictures}, {embeddings}")
    ask(
        "UPDATE {state} SET settings = %s",
        Json(_settings(ask, old, len(rows)).to_json()),
    )


def _settings(ask: Session, old: dict[str, Any], sampled: int) -> Settings:
    files = {name: zlib.crc32(content) for name, content in ask("SELECT * FROM {model}")}
    table = {
        key: each for key, each in old.get("table", {}).items() if hasattr(TableSettings(), key)
    }
    return Settings(
        old["identity"],
        old["precision"],
        old["type"] == "<f2",
        StoredModel(old["model"], files, old["published"]),
        old["folder"],
        table=TableSettings(**table),
        columns=old["columns"],
        sample=list(range(sampled)),
        next_id=ask("SELECT coalesce(max(id) + 1, 0) FROM {pictures}")[0][0],
    )
