"""The SQLite file of a run folder, held by one process at a time."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import is_dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from harnessdsl.errors import InputError, RunError
from harnessdsl.runs.schema import APPLICATION_ID, TABLES, VERSION

FILE_NAME = "run.sqlite"


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return vars(value)
    return dict(value) if isinstance(value, Mapping) else str(value)


to_json = json.JSONEncoder(default=_plain, separators=(",", ":")).encode


def digest(*parts: Any) -> str:
    return sha256(to_json(parts).encode()).hexdigest()[:32]


class Database:
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        with ExitStack() as stack:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                _lock(stack.enter_context(closing(sqlite3.connect(folder / "run.lock", timeout=0))), folder)
                self._connection = stack.enter_context(closing(sqlite3.connect(self.path, timeout=30)))
                self._prepare()
            except (OSError, sqlite3.Error) as error:
                raise InputError(f"{self.path} cannot be used as a run store: {error}", "give another --out") from None
            self.close = stack.pop_all().close

    def _prepare(self) -> None:
        connection = self._connection
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};"
            connection.executescript(f"BEGIN; {TABLES} {marks} COMMIT;")
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise InputError(f"{self.path} is another program's database", "give another --out")
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise InputError(
                f"{self.path} has format {version}, and this release reads {VERSION}", "upgrade harnessdsl"
            )
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """What is written here is on disk afterwards, whole, even if the process is then killed."""
        try:
            with self._connection:
                yield self._connection
        except sqlite3.Error as error:
            hint = "see to the disk, then run the same command again to resume"
            raise RunError(f"the run store {self.path} failed: {error}", hint) from None

    def rows(self, query: str, *args: Any) -> list[Any]:
        with self.transaction() as connection:
            return connection.execute(query, args).fetchall()


def _lock(connection: sqlite3.Connection, folder: Path) -> None:
    """SQLite's own lock works on every system, and dies with the process."""
    try:
        connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE;")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        raise InputError(f"another process is using {folder}", "wait for it to end, or give another --out") from None
