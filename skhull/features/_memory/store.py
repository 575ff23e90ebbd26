"""The files: an SQLite table of features for each layer, and a lock for taking turns."""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

_TABLE = "CREATE TABLE IF NOT EXISTS features (sample BLOB PRIMARY KEY, value BLOB, crc INT)"
_SELECT = "SELECT CAST(value AS BLOB), CAST(crc AS INT) FROM features WHERE sample = ?"
_INSERT = "INSERT OR REPLACE INTO features VALUES (?, ?, ?)"
# Seconds to wait for a table, which others hold only while they read or write a batch.
_TIMEOUT = 10.0
# The errors that say nothing against a file's content.
_NOT_DAMAGE = tuple(
    f"SQLITE_{name}"
    for name in ("BUSY", "CANTOPEN", "FULL", "IOERR", "LOCKED", "PERM", "READONLY", "TOOBIG")
)


class Store:
    """Bytes by name and key, in a folder. A failure loses entries, and never raises."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.failure: str | None = None  # The first.

    def read(self, name: str, keys: Sequence[bytes]) -> list[bytes | None]:
        """Give the value of each key, or None if it is absent or damaged."""
        values: list[bytes | None] = [None] * len(keys)
        with self._forgiving(f"{name}.sqlite") as path, self._table(path) as table:
            for index, key in enumerate(keys):
                for value, crc in table.execute(_SELECT, (key,)):
                    if value is not None and crc == _checksum(name, key, value):
                        values[index] = value
        return values

    def write(self, name: str, keys: Sequence[bytes], values: Sequence[bytes]) -> None:
        """Keep all of the values, or none."""
        rows = ((k, v, _checksum(name, k, v)) for k, v in zip(keys, values, strict=True))
        with self._forgiving(f"{name}.sqlite") as path, self._table(path) as table:
            table.executemany(_INSERT, rows)

    @contextmanager
    def turn(self, name: str) -> Iterator[bool]:
        """Try to take a lock, which ends with its process. Give False if another holds it."""
        lock, is_free = None, True
        with self._forgiving(f"{name}.lock") as path:
            lock = sqlite3.connect(path, timeout=0)
            try:
                lock.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY":
                    raise
                is_free = False
        try:
            yield is_free
        finally:
            if lock is not None:
                lock.close()

    @contextmanager
    def _table(self, path: Path) -> Iterator[sqlite3.Connection]:
        """Open a file for one transaction. After a failure, wait for no other process."""
        timeout = 0 if self.failure else _TIMEOUT
        with closing(sqlite3.connect(path, timeout=timeout)) as table, table:
            # The journal still undoes a killed write. What a power cut leaves fails a checksum.
            table.execute("PRAGMA synchronous = OFF")
            table.execute(_TABLE)
            table.execute("BEGIN")
            yield table

    @contextmanager
    def _forgiving(self, file: str) -> Iterator[Path]:
        """Note a failure to use a file, and delete the file if it is damaged."""
        path = self.folder / file
        with suppress(OSError):  # Opening the file will fail too.
            self.folder.mkdir(parents=True, exist_ok=True)
        try:
            yield path
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if not getattr(error, "sqlite_errorname", "").startswith(_NOT_DAMAGE):
                with suppress(OSError):
                    path.unlink()
            self.failure = self.failure or f"{path} ({error})"


def _checksum(name: str, key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(name.encode() + key))
