"""Tells whether running code may keep a new array beyond a trace, as a cache does. It must then get a real one."""

from __future__ import annotations

import dis
import functools
import itertools
import sys
import traceback
import types
from collections.abc import Iterator, Sequence

from eltc.base.errors import is_eltcs
from eltc.graph.tracing import is_traced


def may_keep_new_array() -> bool:
    """For the functions between the kernel and the call of NumPy that has led here.

    `functools.lru_cache` has no frame, but the function under it takes no array, which could not be a key.
    """
    return any(
        _stores_outside(frame.f_code) or not (_is_part_of_another(frame.f_code) or _holds_traced(frame))
        for frame in _callers()
    )


def is_under_a_cache() -> bool:
    """Whether one of those functions is known to its module as the wrapper from `functools.lru_cache`."""
    return any(hasattr(type(frame.f_globals.get(frame.f_code.co_name)), "cache_info") for frame in _callers())


def _callers() -> Iterator[types.FrameType]:
    frames = itertools.dropwhile(is_eltcs, (frame for frame, _ in traceback.walk_stack(sys._getframe())))
    return itertools.takewhile(lambda frame: not is_eltcs(frame), frames)


def _holds_traced(frame: types.FrameType) -> bool:
    values = [*frame.f_locals.values()]
    return is_traced(values) or any(is_traced([*each.values()]) for each in values if type(each) is dict)


def _is_part_of_another(code: types.CodeType) -> bool:
    return code.co_name in ("<listcomp>", "<dictcomp>", "<genexpr>")


@functools.lru_cache(1024)
def _stores_outside(code: types.CodeType) -> bool:
    """Whether it assigns to an attribute, to a name that is not its own, or puts an item in one of those."""
    steps = [(step, step.positions and step.positions[::2]) for step in dis.get_instructions(code)]
    items = {start for step, start in steps if step.opname == "STORE_SUBSCR"}  # where each starts in the source
    for number, (step, start) in enumerate(steps):
        action, _, place = step.opname.partition("_")
        is_outside = place in ("ATTR", "GLOBAL") or (place == "DEREF" and step.argval in code.co_freevars)
        is_added_to = step.argval not in ("np", "numpy") and _adds([each for each, _ in steps[number + 1 : number + 3]])
        if is_outside and (action == "STORE" or start in items or is_added_to):
            return True
    return "setdefault" in code.co_names


def _adds(steps: Sequence[dis.Instruction]) -> bool:
    """Whether two steps start a call that puts something other than a constant in a list or a deque."""
    is_method = len(steps) == 2 and steps[0].opname in ("LOAD_METHOD", "LOAD_ATTR")
    is_constant = is_method and steps[1].opname in ("LOAD_CONST", "LOAD_SMALL_INT")
    return is_method and not is_constant and steps[0].argval in ("append", "appendleft", "extend")
