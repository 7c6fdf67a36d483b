import sqlite3
import stat

import pytest

from febris.shared.errors import FebrisError
from febris.shared.storage.ports import FORMAT, Message, StorageError, Topic, scan
from febris.shared.storage.sqlite_log import SqliteLog


def test_trimming_everything_does_not_reuse_offsets(tmp_path):
    log = SqliteLog(tmp_path / "log.db")
    log.append([Message(Topic.FACTS, "a", b"x")] * 4500)
    log.trim(Topic.FACTS)
    log.append([Message(Topic.FACTS, "a", b"y")])

    assert [entry.offset for entry in scan(log, Topic.FACTS)] == [4500]


def test_only_the_owner_can_read_the_files(tmp_path):
    SqliteLog(tmp_path / "home" / "log.db").append([Message(Topic.INPUT, "", b"x")])

    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (tmp_path / "home", *tmp_path.glob("home/*"))} == {0}


def test_a_newer_format_is_refused_untouched(tmp_path):
    sqlite3.connect(tmp_path / "log.db").execute("PRAGMA user_version = 99").connection.close()

    with pytest.raises(FebrisError, match="newer Febris"):
        SqliteLog(tmp_path / "log.db")


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "log.db").write_text("not a database" * 100)

    with pytest.raises(StorageError, match=r"log\.db"):
        SqliteLog(tmp_path / "log.db")


def test_an_older_file_is_marked_so_that_an_older_release_refuses_it(tmp_path):
    SqliteLog(tmp_path / "log.db").close()
    sqlite3.connect(tmp_path / "log.db").execute("PRAGMA user_version = 1").connection.close()

    SqliteLog(tmp_path / "log.db").close()

    assert sqlite3.connect(tmp_path / "log.db").execute("PRAGMA user_version").fetchone() == (FORMAT,)
