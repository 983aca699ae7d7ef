"""The disk cache, with a stand-in for the compiler that counts its runs."""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

import eltc
from eltc.api.building import lowered
from eltc.backends import targets
from eltc.compiler import cache, iree, libraries
from eltc.lowering.emit import render

KEY = "a" * 64


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ELTC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def runs(monkeypatch):
    seen = []
    monkeypatch.setattr(iree, "_run", lambda module, flags, *_: seen.append(module) or repr((module, flags)).encode())
    return seen


def build(kernel=eltc.abs, target="x86-64-v3"):
    return lowered([kernel.export("int32[n]", name="f")], targets.resolve(target)[0]).bytecode()


def test_the_key_has_the_mlir_the_flags_and_the_version(runs, monkeypatch):
    assert build() == build() and len(runs) == 1
    assert len({build(), build(eltc.negative), build(target="x86-64-v2")}) == len(runs) == 3
    flags = iree.flags  # another target changes the MLIR too, so these change one thing at a time
    for owner, name, other in [
        (iree, "flags", lambda backend: [*flags(backend), "--another"]),
        (iree, "version", lambda: "4.0"),
        (libraries, "RECIPE", "another"),
        (render, "_templates_digest", lambda: b"edited"),
    ]:
        monkeypatch.setattr(owner, name, other)
        runs.clear()
        assert build() == build() and len(runs) == 1, name


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_built_again(runs, folder, damage):
    right = build()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert build() == build() == right and len(runs) == 2


def test_an_entry_under_another_key_is_a_miss(folder):
    cache.write(KEY, b"code")
    (folder / f"{KEY}.bin").rename(folder / f"{'b' * 64}.bin")
    assert cache.read("b" * 64) is None


def test_a_folder_that_cannot_be_written_is_only_slower(runs, folder):
    folder.write_text("a file where the folder should be, which stops root too")
    assert build() == build() and len(runs) == 2


def test_the_cap_drops_the_least_recently_used_and_what_a_kill_left(folder, monkeypatch):
    for age, key in enumerate("abc"):
        cache.write(key * 64, bytes(1000))
        os.utime(folder / f"{key * 64}.bin", (age + 1, age + 1))
    (folder / "notes.txt").write_bytes(bytes(9000))
    (partial := folder / f".{'0' * 16}.partial").write_bytes(bytes(500))
    os.utime(partial, (0, 0))
    assert cache.read(KEY) == bytes(1000)
    monkeypatch.setattr(cache, "MAX_BYTES", 3200)
    cache.write("d" * 64, bytes(1000))
    assert sorted(path.name[0] for path in folder.iterdir()) == ["a", "c", "d", "n"]
    cache.shrink(0)
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def _hammer(number):
    for _ in range(100):
        cache.write(KEY, bytes([number]) * 200_000)
        found = cache.read(KEY)
        assert found is not None and found == found[:1] * 200_000


@pytest.mark.exhaustive
def test_processes_share_an_entry():
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        list(pool.map(_hammer, range(3)))
