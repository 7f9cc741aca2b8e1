"""The memory of freed results is reused, within a bound."""

import numpy as np
import pytest

import tilewise
from support import read_memory_status

MIB = 1 << 20


@pytest.fixture(autouse=True)
def _start_with_empty_cache():
    tilewise.empty_cache()
    yield
    tilewise.empty_cache()


def make_result(byte_count, value=1):
    return tilewise.softshrink(np.broadcast_to(np.float32(value), byte_count // 4), 0)


def test_only_freed_results_are_reused():
    first, second = make_result(MIB, 1), make_result(MIB, 2)
    address = first.ctypes.data
    del first
    smaller, third = make_result(MIB - 4096, 3), make_result(MIB, 4)
    assert smaller.ctypes.data == address
    assert [set(result) for result in (second, smaller, third)] == [{2}, {3}, {4}]


def test_cache_holds_at_most_twice_the_peak_until_it_is_emptied():
    initial_size = read_memory_status("VmRSS")
    for size in range(40, 80, 4):  # Each is too large for the earlier buffers.
        make_result(size * MIB)
    assert 76 * MIB <= read_memory_status("VmRSS") - initial_size + 4 * MIB <= (2 * 76 + 12) * MIB
    tilewise.empty_cache()
    assert read_memory_status("VmRSS") - initial_size < 8 * MIB
