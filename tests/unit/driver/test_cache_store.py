import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from plugins.module_utils.base.errors import NodeError
from plugins.module_utils.concerns.driver.module_archive import DamagedError
from plugins.plugin_utils import module_store
from plugins.plugin_utils.module_store import Store, directory_of
from tests.unit.driver.cache_entries import KEY, NAME, entry

NODES, PATIENCE = 6, 60


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def store(tmp_path, warnings):
    return Store(tmp_path, warnings.append)


def add(store, data):
    store.add(KEY, lambda path: Path(path).write_bytes(data))


def fleet(directory, monkeypatch, build):
    """Each node takes its turn and calls `build` if the entry is missing. The first goes on once the rest wait."""
    waiting, all_wait, first = set(), threading.Event(), threading.Lock()

    def sleep(_):
        waiting.add(threading.get_ident())
        if len(waiting) >= NODES - 1:
            all_wait.set()
        threading.Event().wait(0.001)

    def node(_):
        store = Store(directory, print)
        with store.turn([KEY]):
            if store.find(KEY):
                return "took"
            assert not first.acquire(blocking=False) or all_wait.wait(PATIENCE)
            return build(store)

    monkeypatch.setattr(module_store.time, "sleep", sleep)
    with ThreadPoolExecutor(NODES) as pool:
        return sorted(pool.map(node, range(NODES)))


@pytest.mark.parametrize("damaged", [False, True])
def test_one_node_of_a_fleet_builds(tmp_path, monkeypatch, damaged):
    if damaged:
        (tmp_path / NAME).write_bytes(entry()[:-1])
    assert fleet(tmp_path, monkeypatch, lambda store: add(store, entry()) or "built") == ["built"] + ["took"] * 5


def test_another_takes_over_from_a_builder_that_fails(tmp_path, monkeypatch):
    ends = iter((lambda store: "failed", lambda store: add(store, entry()) or "built"))
    assert fleet(tmp_path, monkeypatch, lambda store: next(ends)(store)) == ["built", "failed"] + ["took"] * 4


def test_after_two_builders_have_failed_the_rest_build_side_by_side(tmp_path, monkeypatch):
    together, failures = threading.Barrier(NODES - 2, timeout=PATIENCE), ["failed"] * 2

    def build(_):
        if failures:
            return failures.pop()
        together.wait()
        return "built"

    assert fleet(tmp_path, monkeypatch, build) == ["built"] * 4 + ["failed"] * 2


def test_the_wait_for_a_builder_that_hangs_ends(tmp_path, store, warnings, monkeypatch):
    monkeypatch.setattr(module_store, "MAX_WAIT", -1)
    with Store(tmp_path, print).turn([KEY]), store.turn([KEY]):
        assert "so this one builds too" in warnings[0]


def test_a_cache_that_cannot_be_locked_holds_nobody_up(tmp_path, store, warnings):
    (tmp_path / f".{NAME}.lock").mkdir()
    with store.turn([KEY]):
        assert "cannot be locked" in warnings[0]


def test_a_damaged_entry_is_named_once_and_replaced(tmp_path, store, warnings):
    (tmp_path / NAME).write_bytes(entry()[:200])
    assert (store.find(KEY), store.find(KEY), store.listed()) == (None, None, [])
    assert [str(tmp_path / NAME) in each for each in warnings] == [True]
    add(store, entry())
    assert (store.find(KEY), store.listed()) == (tmp_path / NAME, [KEY])


def test_a_fetch_that_is_cut_short_leaves_the_former_entry(tmp_path, store):
    add(store, entry())
    with pytest.raises(DamagedError):
        add(store, entry()[:200])
    assert os.listdir(tmp_path) == [NAME] and store.find(KEY)


def test_a_second_writer_does_not_disturb_the_first(tmp_path, store):
    mine = entry(inputs="1" * 64)

    def fetch(path):
        with open(path, "wb", buffering=0) as file:
            file.write(mine[:200])
            assert not store.find(KEY)
            add(store, entry())
            file.write(mine[200:])

    store.add(KEY, fetch)
    assert os.listdir(tmp_path) == [NAME] and store.find(KEY).read_bytes() == mine


def test_the_part_that_a_killed_run_left_goes(tmp_path, store):
    part = tmp_path / f".{NAME}.0.part"
    part.touch()
    os.utime(part, (0, 0))
    add(store, entry())
    assert not part.exists()


def test_the_directory_as_people_type_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert [directory_of(each) for each in ("", None, " ")] == [None] * 3
    assert directory_of(" ~/a b/\r\n") == directory_of(f"{tmp_path}/a b") == tmp_path / "a b"
    assert os.listdir(tmp_path) == []


def test_a_directory_that_will_not_do_is_refused(tmp_path):
    (tmp_path / "file").touch()
    tmp_path.chmod(0o1777)
    causes = {"cache": "absolute", True: "absolute", f"{tmp_path}/file/a": "not a directory", tmp_path: "chmod go-w"}
    for value, cause in causes.items():
        with pytest.raises(NodeError, match=cause):
            directory_of(value)
