"""The tables of derived vectors.

Dropping a table would block its readers. So a write only takes it off the list in `spaces`, and it is
dropped afterwards, when nobody reads it. No name is used twice.
"""

import uuid
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from psycopg import sql

from aspect_fsl.stores.base import VOCABULARY, Forbidden, View
from aspect_fsl.stores.batch import Space
from aspect_fsl.stores.postgres.database import Session

CHUNK = 2048
# Two machines may derive slightly different vectors for one aspect.
MOST_OF_AN_ASPECT = 2
HELD = """
SELECT key, filled_to FROM {spaces} WHERE space = %s
AND has_table_privilege(to_regclass(format('%%I.%%I', %s::text, 'vectors_' || key)), 'SELECT')
"""
UNLISTED = """
SELECT relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE nspname = %s AND relkind = 'r' AND relname ~ '^vectors_[0-9a-f]{{24}}(_[0-9a-f]{{8}})?$'
AND pg_has_role(relowner, 'USAGE') AND relname NOT IN (SELECT 'vectors_' || key FROM {spaces})
"""
GRANTS = """
SELECT CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, privilege_type
FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE oid = to_regclass(%s)
"""


class Held(NamedTuple):
    """A table, and the version up to which it has every picture."""

    key: str
    filled_to: int

    def table(self, ask: Session) -> sql.Identifier:
        return ask.table(f"vectors_{self.key}")


def find_pgvector(ask: Session) -> bool:
    """Have this transaction see its types, in whatever schema they lie."""
    text = (
        "SELECT set_config('search_path', extnamespace::regnamespace::text, true) FROM pg_extension "
        "WHERE extname = 'vector' AND has_schema_privilege(extnamespace, 'USAGE')"
    )
    return bool(ask(text))


def held(ask: Session, space: Space) -> Held | None:
    """If there is one that this role can read."""
    found = ask(HELD, space.key, ask.name) if find_pgvector(ask) else []
    return Held(*found[0]) if found else None


def newer_than(ask: Session, version: int, limit: int | None = None) -> np.ndarray:
    text = "SELECT id FROM {pictures} WHERE present AND changed > %s LIMIT %s::bigint"
    return ask.numbers(text, version, limit)


def fill(ask: Session, view: View, space: Space) -> None:
    """Make its table, or add the pictures that it lacks."""
    known = held(ask, space)
    if not len(ids := newer_than(ask, known.filled_to if known else -1)):
        return
    own = known or _create(ask, space, view.apply(space.work, ids[:1]).shape[1])
    for part in np.array_split(ids, len(ids) // CHUNK + 1):
        vectors = view.apply(space.work, part).astype(">f4" if space.euclidean else ">f2")
        header = np.array([vectors.shape[1], 0], ">i2").tobytes()
        rows = zip(part.tolist(), (header + each.tobytes() for each in vectors), strict=True)
        ask.copy("{vectors}", "int8 bytea", rows, vectors=own.table(ask))
    if not known:
        if space.euclidean:
            # Workers would share that memory, and a container has 64 MB to share.
            ask("SET LOCAL max_parallel_maintenance_workers = 0")
            ask("SET LOCAL maintenance_work_mem = '512MB'")
            ask("CREATE INDEX ON {vectors} USING hnsw (v vector_l2_ops)", vectors=own.table(ask))
        ask("ANALYZE {vectors}", vectors=own.table(ask))
    ask("UPDATE {spaces} SET filled_to = version FROM {state} WHERE key = %s", own.key)


def _create(ask: Session, space: Space, length: int) -> Held:
    if not find_pgvector(ask):
        raise Forbidden("The role may not use the schema of pgvector.")
    new = Held(f"{space.key}_{uuid.uuid4().hex[:8]}", -1)
    ask(
        "CREATE TABLE {vectors} (id bigint PRIMARY KEY, v {kind}({length}))",
        vectors=new.table(ask),
        kind=sql.SQL("vector" if space.euclidean else "halfvec"),
        length=sql.Literal(length),
    )
    for role, right in ask(GRANTS, ask.table("pictures").as_string()):
        names = {"right": sql.SQL(right), "vectors": new.table(ask), "role": sql.SQL(role)}
        ask("GRANT {right} ON {vectors} TO {role}", **names)
    ask(
        "DELETE FROM {spaces} WHERE space = %s OR key IN "
        "(SELECT key FROM {spaces} WHERE aspect = %s ORDER BY filled_to DESC OFFSET %s)",
        *(space.key, space.aspect, MOST_OF_AN_ASPECT - 1),
    )
    ask("INSERT INTO {spaces} VALUES (%s, -1, %s, %s)", new.key, space.key, space.aspect)
    return new


def retire(ask: Session, aspects: Collection[str] | None = None) -> None:
    """Those of some aspects that have changed, or all."""
    ask(
        "DELETE FROM {spaces} WHERE %s OR aspect = ANY(%s::text[]) OR (%s AND aspect <> '')",
        *(aspects is None, list(aspects or ()), VOCABULARY in (aspects or ())),
    )


def forget(ask: Session, ids: list[int]) -> None:
    """The vectors of pictures that are gone or have changed."""
    for (key,) in ask("SELECT key FROM {spaces}"):
        table = ask.table(f"vectors_{key}")
        if ask("SELECT to_regclass(%s) IS NOT NULL", table.as_string())[0][0]:
            ask("DELETE FROM {vectors} WHERE id = ANY(%s::bigint[])", ids, vectors=table)


def drop_retired(ask: Session) -> None:
    ask("SET LOCAL lock_timeout = '2s'")
    for (name,) in ask(UNLISTED, ask.name):
        ask("DROP TABLE IF EXISTS {vectors}", vectors=ask.table(name))
