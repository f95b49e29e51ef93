"""A study's questions and answers in one SQLite file."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.sqlite_files import connect, is_damage, unusable
from aspect_fsl.data.text import valid
from aspect_fsl.data.totals import add_totals, has_totals, keep_totals, totals_agree
from aspect_fsl.data.writing import write_rows
from aspect_fsl.model.errors import InputError, check_format_version
from aspect_fsl.storage import staged

FORMAT_VERSION = 3
APPLICATION_ID = 0x4146534C
FIRST_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;
CREATE TABLE images (id INTEGER PRIMARY KEY, file_name TEXT NOT NULL, hash INTEGER NOT NULL);
CREATE TABLE questions (
    id INTEGER PRIMARY KEY, query INTEGER, options TEXT NOT NULL, auxiliary TEXT NOT NULL, expected INTEGER
);
CREATE TABLE answers (
    id INTEGER PRIMARY KEY, participant TEXT NOT NULL, question INTEGER NOT NULL, shown TEXT NOT NULL,
    chosen INTEGER, seconds REAL, simulated INTEGER NOT NULL, answered_at TEXT NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX one_answer ON answers (participant, question) WHERE NOT undone;
"""
TO_SECOND = (
    "CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "INSERT INTO settings VALUES ('id', json_quote(hex(randomblob(16))))",
    "INSERT INTO settings VALUES ('key', json_quote(hex(randomblob(16))))",
    "CREATE TABLE participants (name TEXT PRIMARY KEY, question INTEGER, asked_by TEXT)",
    "INSERT INTO participants (name) SELECT DISTINCT participant FROM answers",
    "CREATE TABLE priorities (question INTEGER PRIMARY KEY, priority REAL NOT NULL)",
    "ALTER TABLE answers ADD asked_by TEXT NOT NULL DEFAULT 'random'",
    "PRAGMA user_version = 2",
)
EXPORTED = (
    "participant",
    "question",
    "query",
    "shown",
    "chosen",
    "seconds",
    "simulated",
    "answered_at",
)


@dataclass(frozen=True)
class Question:
    """Which option is most like the query? Without a query: which is the odd one out?

    Attributes:
        auxiliary: The options that are there to show an aspect.
        expected: The option that the table makes right, if there is a table.
    """

    query: int | None
    options: list[int]
    auxiliary: list[int]
    expected: int | None = None

    @property
    def images(self) -> list[int]:
        return [id for id in (self.query, *self.options) if id is not None]


def is_store(path: Path) -> bool:
    """Also if it is damaged."""
    with path.open("rb") as file:
        start = file.read(4096)
    return start.startswith(b"SQLite format 3\0") or b"CREATE TABLE answers (" in start


def _to_third(connection: sqlite3.Connection) -> None:
    connection.execute(
        "CREATE TABLE IF NOT EXISTS fingerprints (image INTEGER PRIMARY KEY, pixels BLOB NOT NULL)"
    )
    add_totals(connection)
    connection.execute("PRAGMA user_version = 3")


def _revision(connection: sqlite3.Connection, participant: str) -> int:
    query = "SELECT count(*) + total(undone) FROM answers WHERE participant = ?"
    return int(connection.execute(query, [participant]).fetchone()[0])


class AnswerStore:
    """Each call is a transaction of its own, so threads and processes can share the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._has_totals = False
        if not is_store(path) or not self._is_study():
            raise InputError(
                f"{path} is no study file; name a new file, such as answers.sqlite. If it was one, "
                "restore it from a backup."
            )
        self.version = self._rows("PRAGMA user_version")[0][0]
        check_format_version(self.version, FORMAT_VERSION, f"The study {path}")
        self._check()
        try:
            self.images = {id: (name, own) for id, name, own in self._rows("SELECT * FROM images")}
            self.questions = [
                Question(query, json.loads(options), json.loads(auxiliary), expected)
                for _, query, options, auxiliary, expected in self._rows(
                    "SELECT * FROM questions ORDER BY id"
                )
            ]
        except (json.JSONDecodeError, TypeError) as error:
            raise self._damaged("a question has the wrong form") from error

    def _is_study(self) -> bool:
        return self._rows("PRAGMA application_id") == [(APPLICATION_ID,)]

    def _check(self) -> None:
        """Older versions have no checksums."""
        with self._connection() as connection:
            connection.execute("BEGIN")
            if (found := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise self._damaged(found.splitlines()[-1])
            if not has_totals(connection):
                return
            if not totals_agree(connection):
                raise self._damaged(
                    "it does not match its checksums",
                    ", or accept it as it is by dropping its table totals with sqlite3",
                )
            if (version := connection.execute("PRAGMA user_version").fetchone()[0]) < 3:
                raise self._damaged(f"its header says version {version}")

    def _damaged(self, cause: object, other_cure: str = "") -> InputError:
        cause = " ".join(str(cause).split())[:160]
        return InputError(
            f"The study {self.path} is damaged ({cause}); restore it from a backup{other_cure}."
        )

    @classmethod
    def create(
        cls, path: Path, catalog: Catalog, questions: Sequence[Question], **settings: Any
    ) -> "AnswerStore":
        used = {id for each in questions for id in each.images}
        with staged(path) as new, closing(sqlite3.connect(new)) as connection, connection:
            connection.executescript(FIRST_SCHEMA + ";".join(TO_SECOND))
            images = [
                (id, valid(catalog.file_names[id]), int(catalog.hashes[id])) for id in sorted(used)
            ]
            connection.executemany("INSERT INTO images VALUES (?, ?, ?)", images)
            for number, (query, options, auxiliary, expected) in enumerate(map(astuple, questions)):
                row = number, query, json.dumps(options), json.dumps(auxiliary), expected
                connection.execute("INSERT INTO questions VALUES (?, ?, ?, ?, ?)", row)
            rows = [(key, json.dumps(each)) for key, each in settings.items()]
            connection.executemany("INSERT INTO settings VALUES (?, ?)", rows)
            _to_third(connection)
        return cls(path)

    def upgrade(self) -> None:
        """Before the first write. Reading leaves an older file as it is."""
        if not self._has_totals:
            with self._connection() as connection:
                connection.execute("BEGIN IMMEDIATE")
                if connection.execute("PRAGMA user_version").fetchone() == (1,):
                    for statement in TO_SECOND:
                        connection.execute(statement)
                if not has_totals(connection):
                    _to_third(connection)
            self.version, self._has_totals = FORMAT_VERSION, True

    @property
    def settings(self) -> dict[str, Any]:
        """The study's `id`, the `key` to its overview, and any `instruction` and `instruction_flag`.

        An adaptive one has a `length`, and its questions from `pool_start` on are there to be chosen.
        """
        rows = self._rows("SELECT * FROM settings") if self.version > 1 else []
        return {key: json.loads(each) for key, each in rows}

    def put(self, key: str, value: Any) -> None:
        self.upgrade()
        with self.transaction() as connection:
            connection.execute("REPLACE INTO settings VALUES (?, ?)", [key, json.dumps(value)])

    def answered(self, participant: str) -> list[int]:
        query = "SELECT question FROM answers WHERE participant = ? AND NOT undone ORDER BY id"
        return [number for (number,) in self._rows(query, participant)]

    def revision(self, participant: str) -> int:
        """How often their record has changed. Every answer and every undo adds one."""
        with self._connection() as connection:
            return _revision(connection, participant)

    def shown(self, participant: str, question: int) -> list[int]:
        """The options in this participant's order, which a reload leaves as it is."""
        rng = np.random.default_rng([question, *participant.encode()])
        return rng.permutation(self.questions[question].options).tolist()

    def record(
        self,
        participant: str,
        question: int,
        position: int | None,
        seconds: float | None,
        simulated: bool = False,
        revision: int | None = None,
    ) -> bool:
        """Keep an answer, and say whether the file now holds this choice. An earlier one stands.

        Args:
            position: In the order shown. None is "can't tell".
            revision: Of the record when the question was shown. If it has changed, nothing is written.
        """
        if question not in range(len(self.questions)):
            raise InputError(f"{self.path} has no question {question}.")
        shown = self.shown(participant, question)
        if position not in (None, *range(len(shown))):
            raise InputError(f"Question {question} has no option {position}.")
        chosen = None if position is None else shown[position]
        now = datetime.now(UTC).isoformat(timespec="seconds")
        row = participant, question, json.dumps(shown), chosen, seconds, simulated, now
        self.upgrade()
        with self.transaction() as connection:
            connection.execute("BEGIN IMMEDIATE")
            if revision in (None, _revision(connection, participant)):
                connection.execute(
                    """INSERT OR IGNORE INTO answers VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, 0, coalesce(
                        (SELECT asked_by FROM participants WHERE name = ?1 AND question = ?2), 'random'
                    ))""",
                    row,
                )
            query = (
                "SELECT chosen FROM answers WHERE participant = ? AND question = ? AND NOT undone"
            )
            return connection.execute(query, (participant, question)).fetchall() == [(chosen,)]

    def undo(self, participant: str, answered: int, revision: int | None = None) -> bool:
        """Withdraw the last of `answered` answers, and ask it again. Its row stays.

        Nothing is written if their number, or the record's `revision`, is another by now. Returns
        whether that answer is withdrawn, so a repeat gives what the first call gave.
        """
        self.upgrade()
        with self.transaction() as connection:
            connection.execute("BEGIN IMMEDIATE")
            standing = connection.execute(
                "SELECT id, question, asked_by FROM answers WHERE participant = ? AND NOT undone ORDER BY id",
                [participant],
            ).fetchall()
            current = _revision(connection, participant)
            if not 0 < answered == len(standing) or revision not in (None, current):
                return len(standing) == answered - 1 and revision in (None, current - 1)
            id, question, asked_by = standing[-1]
            connection.execute("UPDATE answers SET undone = 1 WHERE id = ?", [id])
            statement = "INSERT OR REPLACE INTO participants VALUES (?, ?, ?)"
            connection.execute(statement, (participant, question, asked_by))
        return True

    def answers(self) -> list[dict[str, Any]]:
        self._check()
        names = [name for name in EXPORTED if name != "query"] + ["asked_by"] * (self.version > 1)
        rows = self._rows(f"SELECT {', '.join(names)} FROM answers WHERE NOT undone ORDER BY id")
        answers = [dict(zip(names, row, strict=True)) for row in rows]
        return [
            each | {"shown": json.loads(each["shown"]), "simulated": bool(each["simulated"])}
            for each in answers
        ]

    def export(self, target: Path) -> int:
        """Write the answers, with file names for images, as CSV or JSON Lines. Returns their number."""
        if (
            target.suffix.lower() not in (".csv", ".jsonl")
            or target.resolve() == self.path.resolve()
        ):
            raise InputError(
                f"Cannot export to {target}; name another file, ending in .csv or .jsonl."
            )
        names = {id: name for id, (name, _) in self.images.items()}
        rows, header = [], [*EXPORTED, *["asked_by"] * ("pool_start" in self.settings)]
        for each in self.answers():
            each["query"] = names.get(self.questions[each["question"]].query)
            each |= {
                "shown": [names[id] for id in each["shown"]],
                "chosen": names.get(each["chosen"]),
            }
            rows.append({key: each[key] for key in header})
        write_rows(target, header, (row.values() for row in rows))
        return len(rows)

    def _rows(self, statement: str, *values: object) -> list[Any]:
        with self._connection() as connection:
            return connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Its writes keep the checksums up."""
        with self._connection() as connection:
            if has_totals(connection):
                keep_totals(connection)
            yield connection

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(connect(self.path)) as connection, connection:
                # Removing the journal is the commit, and only this setting syncs that.
                connection.execute("PRAGMA synchronous = EXTRA")
                yield connection
        except (sqlite3.Error, UnicodeDecodeError, OSError) as error:
            if is_damage(error):
                raise self._damaged(error) from error
            failure = error if isinstance(error, OSError) else unusable(self.path, error)
            raise InputError(f"The study {self.path}: {failure.strerror}") from error
