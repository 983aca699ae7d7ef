"""Choosing and opening devices that this machine lacks, from records that are modelled on theirs."""

import ctypes
import types

import iree.runtime as ireert
import pytest

import eltc
from eltc.runtime.vulkan import discovery, query, queue, structures
from support.scripts import run_script


def _device(name, kind, uuid, version=(1, 3)):
    return query.Abilities(name, kind, query.FEATURES, 2**32 - 1, 1 << 20, 1024, version, f"{uuid:032x}")


@pytest.fixture
def machine(monkeypatch):
    """Gives the process these devices, which IREE lists in the opposite order."""

    def with_devices(*devices, below_baseline=()):
        entries = [
            {"path": f"GPU-{each.uuid}", "name": each.name + " [below baseline]" * (each in below_baseline)}
            for each in devices[::-1]
        ]
        found = discovery._Found(None, devices, entries)
        monkeypatch.setattr(discovery, "_found", types.SimpleNamespace(make=lambda key, find: found))

    return with_devices


def test_a_name_that_starts_another_one(machine):
    names = ["NVIDIA GeForce RTX 4070 Ti", "NVIDIA GeForce RTX 4070", "NVIDIA GeForce RTX 4070"]
    machine(*(_device(name, "discrete GPU", i) for i, name in enumerate(names)))
    assert [discovery.entry_of(i)["path"][-1] for i in range(3)] == ["0", "1", "2"]


def test_the_best_usable_device_is_preferred(machine, monkeypatch):
    old, limited = _device("GeForce GTX 780", "discrete GPU", 1, (1, 2)), _device("Radeon", "discrete GPU", 2)
    others = _device("llvmpipe", "software", 3), _device("Intel Iris Xe", "integrated GPU", 4)
    machine(old, limited, *others, below_baseline=[limited])
    assert discovery.choose() == 3
    with pytest.raises(eltc.DeviceError, match=r"vulkan:0 \(GeForce GTX 780\) has Vulkan 1\.2, but IREE needs 1\.3"):
        discovery.choose(0)
    monkeypatch.setenv("ELTC_TARGET", "vulkan:2")
    assert discovery.choose() == 2


MEMORY_TYPES = {  # those that the host sees, and the one that staging should take
    "a discrete card": (["LOCAL COHERENT", "COHERENT", "COHERENT CACHED"], 2),
    "Intel with a shared cache": (["LOCAL COHERENT", "LOCAL COHERENT CACHED"], 1),
    "Intel Atom, or Adreno": (["LOCAL CACHED", "LOCAL COHERENT"], 1),
    "PowerVR": (["LOCAL COHERENT"], 0),
}


@pytest.mark.parametrize("name", MEMORY_TYPES)
def test_staging_takes_the_best_coherent_memory(name):
    kinds, best = MEMORY_TYPES[name]
    flag = ireert.MemoryType

    def in_iree(kind):
        words = {"LOCAL": flag.DEVICE_LOCAL, "COHERENT": flag.HOST_COHERENT, "CACHED": flag.HOST_CACHED}
        bits = sum(int(words[word]) for word in kind.split()) | int(flag.HOST_VISIBLE) | int(flag.DEVICE_VISIBLE)
        return bits | int(flag.HOST_LOCAL) * ("COHERENT" in kind and "LOCAL" not in kind)

    def allocate_buffer(wanted, usage, size):
        if not (fitting := [i for i, kind in enumerate(kinds) if in_iree(kind) & wanted == wanted]):
            raise ValueError("no memory type")
        return fitting[0]

    assert queue.staging_buffer(types.SimpleNamespace(allocate_buffer=allocate_buffer)) == best


@pytest.mark.parametrize("knows_portability", [True, False])
def test_portability_drivers_are_asked_for(monkeypatch, knows_portability):
    requests = []

    def create(request, allocator, instance):
        requests.append(request._obj.flags)
        instance._obj.value = 1
        return 0 if knows_portability or not request._obj.enabledExtensionCount else -7

    loader = types.SimpleNamespace(
        vkCreateInstance=create, vkEnumeratePhysicalDevices=lambda *_: -1, vkDestroyInstance=lambda *_: None
    )
    monkeypatch.setattr(ctypes, "CDLL", lambda name: loader)
    assert query.abilities() == [] and requests == ([1] if knows_portability else [1, 0])


def test_the_structures_have_the_specifications_sizes(vulkan):
    sizes = {"Limits": 504, "Properties": 824, "Features2": 240, "Vulkan11Features": 64, "Vulkan12Features": 208}
    assert {name: ctypes.sizeof(getattr(structures, name)) for name in sizes} == sizes
    device = discovery.available()[discovery.choose()]
    assert device.max_workgroup_size in (128, 256, 512, 1024, 1536, 1792, 2048) and device.max_buffer_range >= 2**27


def test_a_runtime_without_vulkan_gets_other_advice(tmp_path):
    script = """
        import iree.runtime
        iree.runtime.HalDriver.query = lambda: ["local-sync", "local-task"]
        try: eltc.to_device(x)
        except eltc.DeviceError as error: print(error)
    """
    assert "iree-base-runtime has no Vulkan driver" in run_script(tmp_path, script)
