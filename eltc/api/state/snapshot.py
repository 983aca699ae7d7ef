"""A record of the Python state that a function can read, to notice when it changes and to get the old state back.

It starts from a function or an object, and follows closures, globals, containers, and those attributes that the
code on the way names. It reads no property and calls nothing of the user's, so state that only a call reveals,
such as a random generator's, is beyond it.
"""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from eltc.api.state import holders
from eltc.api.state.holders import MISSING, Guard, Holder

_MAX_HOLDERS = 2000  # the nearest ones are followed
_MAX_COPIED_BYTES = 64 << 20  # of arrays; beyond it, only replacing an array is noticed, not writing to it


class Link(NamedTuple):
    """A place in a holder, and what was there."""

    value: Any
    path: str  # how the user's code would name it, such as "config.gain"
    is_direct: bool  # a captured name, or an attribute of `self`


class _Seen(NamedTuple):
    holder: Holder
    links: dict[Hashable, Link]


class Snapshot:
    def __init__(self, root: Any, path: str = "", *, read_by: Any = None):
        """`read_by` is the function whose code says which of `root`'s attributes matter, if that is not `root`."""
        self._root = root
        self._names = holders.Names(root if read_by is None else read_by)
        known = -1
        while known != len(self._names.attributes):  # a method that is found late names more attributes
            known = len(self._names.attributes)
            self._walk(root, path)

    def _walk(self, root: Any, root_path: str) -> None:
        self._seen: dict[int, _Seen] = {}
        self._arrays: dict[int, tuple[Link, Any]] = {}  # each with a copy
        copied_bytes = 0
        waiting = collections.deque([Link(root, root_path, is_direct=True)])
        while waiting and len(self._seen) < _MAX_HOLDERS:
            value, path, is_direct = link = waiting.popleft()
            if id(value) in self._seen or id(value) in self._arrays:
                continue
            if (content := holders.array_content(value)) is not None:
                if copied_bytes + content.nbytes <= _MAX_COPIED_BYTES:
                    self._arrays[id(value)] = link, holders.array_copy(value)
                    copied_bytes += content.nbytes
            elif (holder := holders.holder_of(value)) is not None:
                is_direct = is_direct and (callable(value) or path == holders.SELF)
                links = {
                    key: Link(holder.read(key), holder.path_of(key, path), is_direct)
                    for key in holder.keys(self._names)
                }
                self._seen[id(value)] = _Seen(holder, links)
                waiting.extend(links.values())

    @property
    def holds_data(self) -> bool:
        """Whether it follows anything but modules and code."""
        values = (link.value for holder, links in self._seen.values() if holder.is_mutable for link in links.values())
        return bool(self._arrays) or not all(callable(value) or inspect.ismodule(value) for value in values)

    def changes(self, *, only_direct: bool = False) -> list[str]:
        """The paths of what has changed."""
        changed = [self._seen[identity].links[key] for identity, key in self._changed_links(only_direct=only_direct)]
        changed += () if only_direct else (self._arrays[identity][0] for identity in self._changed_arrays())
        return [link.path for link in changed]

    def _changed_links(self, *, only_direct: bool = False) -> Iterator[tuple[int, Hashable]]:
        for identity, (holder, links) in self._seen.items():
            for key, link in links.items():
                if link.is_direct or not only_direct:
                    current = holder.read(key)
                    if not holders.same_value(current, self._as_it_was(link.value, current)):
                        yield identity, key

    def _as_it_was(self, old: Any, current: Any) -> Any:
        return self._arrays[id(old)][1] if old is not current and id(old) in self._arrays else old

    def _changed_arrays(self) -> list[int]:
        return [i for i, (link, copy) in self._arrays.items() if not holders.same_value(link.value, copy)]

    def forget_changes(self) -> None:
        """Stops following what has changed. After a trace, that is the function's own state, such as a counter."""
        for identity, key in list(self._changed_links()):
            del self._seen[identity].links[key]
        for identity in self._changed_arrays():
            del self._arrays[identity]

    def guards(self, *, without: set[str]) -> tuple[Guard, ...]:
        """Quick checks that the direct links, other than the paths `without`, keep the objects that they have now."""
        found = (
            holder.guard(key)
            for holder, links in self._seen.values()
            for key, link in links.items()
            if link.is_direct and link.path not in without and not inspect.ismodule(link.value)
        )
        return tuple(guard for guard in found if guard is not None and guard.value is not MISSING)

    def restored(self) -> Any:
        """The root as it was, made of copies of all that leads to a change. Raises holders.CannotCopy."""
        arrays = {identity: self._arrays[identity][1] for identity in self._changed_arrays()}
        return self._rebuilt({identity for identity, _ in self._changed_links()}, arrays)

    def with_replaced(self, replace: Callable[[Any], Any]) -> Any:
        """The root, with `replace` of each value in its place. Raises holders.CannotCopy."""
        values = (link.value for _, links in self._seen.values() for link in links.values())
        return self._rebuilt(set(), {id(value): new for value in values if (new := replace(value)) is not value})

    def _rebuilt(self, changed: set[int], copies: dict[int, Any]) -> Any:
        """`changed` are holders that get their old values back, and `copies` stand for the values with their ids."""
        stale = changed | set(copies)
        while leading := {
            identity
            for identity, (_, links) in self._seen.items()
            if identity not in stale and any(id(link.value) in stale for link in links.values())
        }:
            stale |= leading
        # Mutable copies are made first and filled later, since they may refer to each other in a circle.
        mutable = [i for i in stale - copies.keys() if self._seen[i].holder.is_mutable]
        copies |= {identity: self._seen[identity].holder.copy() for identity in mutable}

        def old_values(identity: int) -> dict[Hashable, Any]:
            holder, links = self._seen[identity]
            wanted = {key: old(link.value) for key, link in links.items()}
            return {key: value for key, value in wanted.items() if value is not holder.read(key)}

        def old(value: Any) -> Any:
            if id(value) in stale and id(value) not in copies:
                copies[id(value)] = self._seen[id(value)].holder.rebuilt(old_values(id(value)))
            return copies.get(id(value), value)

        for identity in mutable:
            self._seen[identity].holder.fill(copies[identity], old_values(identity))
        return old(self._root)
