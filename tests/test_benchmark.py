"""When the benchmark counts a row as behind."""

import pytest
from support import ROOT


@pytest.mark.parametrize(
    ("ours", "is_behind"),
    [([120, 121, 119, 122, 400], True), ([102, 102, 103, 102, 102], False), ([90, 140, 99, 130, 120], False)],
)
def test_a_row_is_behind_only_beyond_the_noise(ours, is_behind, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from rows import Row

    row = Row("a call", ours, "ns", {"a peer": [100, 99, 101, 100, 100]}).at_most(1)
    assert row.lost_to() == (["a peer"] if is_behind else [])
