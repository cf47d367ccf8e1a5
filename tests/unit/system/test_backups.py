"""Backups do not pile up, and the first original is never lost."""

import os
import time

import pytest

from plugins.module_utils.system.steps.apply import files

PATH = "/etc/docker/daemon.json"


def backed_up(node, text, **options):
    node.put(PATH, text)
    time.sleep(0.02)  # longer than a tick of the clock that stamps files
    return files.back_up(node, PATH, **options)


def copies(node, directory="/etc/docker"):
    """Their contents, the latest last."""
    return [node.read(each) for each in sorted(node.paths(directory, "*.gpunode-backup"), key=node.mtime)]


@pytest.mark.parametrize("beside", [True, False])
def test_the_same_content_is_kept_once_and_counts_as_the_latest(live, beside):
    first, _, again = (backed_up(live, text, beside=beside) for text in ("a", "ab", "a"))
    assert again == first and copies(live, os.path.dirname(first)) == ["ab", "a"]
    assert live.stat(first).st_mode & 0o777 == 0o600


@pytest.mark.parametrize("step", [0, 1, -1], ids=["in one second", "clock goes on", "clock goes back"])
def test_a_file_that_differs_at_each_run_leaves_the_first_and_the_latest(live, monkeypatch, step):
    for run in range(12):
        monkeypatch.setattr(time, "strftime", lambda _, run=run: f"20260101T0000{30 + step * run}")
        assert live.read(backed_up(live, f"run {run}")) == f"run {run}"
    assert copies(live) == [f"run {run}" for run in (0, 7, 8, 9, 10, 11)]


def test_the_first_original_stays_the_first_when_it_comes_again(live):
    for text in "abacdefghi":
        backed_up(live, text)
    assert copies(live) == list("aefghi")


def test_the_backups_of_other_files_are_left_alone(live):
    others = [f"{PATH}.d.20200101T00000{each}.gpunode-backup" for each in range(8)] + [f"{PATH}.mine.gpunode-backup"]
    for each in others:
        live.put(each, "a")
    assert backed_up(live, "a") not in others and all(map(live.exists, others))


@pytest.mark.parametrize("now", ["a", "new"])
def test_preserving_a_file_leaves_its_backups_as_they_were(live, now):
    for text in "abcdef":
        backed_up(live, text)
    live.put(PATH, now)
    with files.preserved(live, [PATH]):
        live.remove(PATH)
        assert now in copies(live)
    assert live.read(PATH) == now and copies(live) == list("abcdef")
