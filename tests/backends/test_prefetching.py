"""Which phase of a block of rows asks for the next block."""

import numpy as np

import eltc


def _phases(function, rows):
    """The text before and after the root, which the factor for each row takes."""
    text = eltc.jit(function).mlir(np.ones((rows, 1024), "f4"), target="x86-64-v3")
    return text[: text.index("math.sqrt")], text[text.rindex("math.sqrt") :]


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) * (1 / x.std(-1, keepdims=True))


def test_a_phase_that_stores_little_prefetches():
    variance, last = _phases(layer_norm, 400)
    assert "memref.prefetch" in variance and "memref.prefetch" not in last


def test_the_last_phase_prefetches_if_no_other_reads_again():
    squares, last = _phases(lambda x: x * (1 / np.sqrt((x * x).mean(-1, keepdims=True))), 400)
    assert "memref.prefetch" not in squares and "memref.prefetch" in last


def test_a_block_leaves_room_for_the_next_one():
    small, large = (eltc.jit(layer_norm).explain(np.ones((rows, 1024), "f4")) for rows in (32, 400))
    assert "on 4 of 32 rows" in small and "on 2 of 400 rows" in large
