import pytest

from plugins.module_utils.system.gpus.numbering import gpu_range


@pytest.mark.parametrize(
    ("indexes", "words"),
    [
        ([], "no GPU"),
        ([0], "GPU 0"),
        ([3, 3], "GPU 3"),
        ([0, 1], "GPUs 0-1"),
        ([6, 3, 2, 1, 0], "GPUs 0-3, 6"),
        ([0, 2, 9, 10, 11], "GPUs 0, 2, 9-11"),
    ],
)
def test_neighbours_are_folded(indexes, words):
    assert gpu_range(iter(indexes)) == words
