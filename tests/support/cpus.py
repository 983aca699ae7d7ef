"""Runs kernels for each instruction set: on this machine where it has it, and for Arm under qemu."""

import os
import platform
import shutil
import subprocess

import numpy as np
import pytest

import eltc
from eltc.backends import targets
from eltc.base import dtypes, signature
from eltc.runtime.cpu import processor

_HERE = [
    name
    for name in ("x86-64-v2", "x86-64-v3", "x86-64-v4")
    if processor.why_unsupported("x86_64", targets.resolve(name)[0].cpu.features) is None
]
INSTRUCTION_SETS = ["cpu", *_HERE, "aarch64"]


def emulator(name):
    if platform.machine() != "x86_64" or not shutil.which(name):
        pytest.skip(f"no {name} on an x86-64 machine: install Debian's qemu-user")
    return name


def run_on_arm(module, function, inputs, folder):
    """Through stock iree-run-module, with raw files, since its .npy files know fewer types."""
    qemu, tool = emulator("qemu-aarch64"), os.environ.get("ELTC_TEST_AARCH64_RUNNER")
    if not tool:
        pytest.skip("ELTC_TEST_AARCH64_RUNNER is not the path of an aarch64 iree-run-module: see .ci/run")
    module.save(folder / "m.vmfb")
    (entry,) = [entry for entry in module._artifact.manifest.functions if entry.source.name == function]
    command = [
        qemu,
        "-L",
        "/usr/aarch64-linux-gnu",
        tool,
        "--device=local-sync",
        "--module=m.vmfb",
        f"--function={function}",
    ]
    for i, x in enumerate(inputs):
        x.tofile(folder / f"in{i}.bin")
        element = "bf16" if x.dtype == dtypes.BF16 else f"{x.dtype.kind.replace('u', 'ui')}{8 * x.itemsize}"
        command.append(f"--input={'x'.join(map(str, x.shape))}x{element}=@in{i}.bin")
    command += [f"--output=@out{i}.bin" for i in range(len(entry.results))]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    results, dimensions = entry.launch.results, signature.Dimensions()
    for x, expected in zip(inputs, entry.source.arguments):
        dimensions.match(expected, x.shape, function)
    shapes = [dimensions.resolve(result.shape) for result in results]
    return [np.fromfile(folder / f"out{i}.bin", result.dtype).reshape(shapes[i]) for i, result in enumerate(results)]


def built_for(target, calls, folder):
    """The results of each (kernel, arrays), from one module in which each array's first axis is dynamic."""
    exports = [
        kernel.export(*(_signature(x, arrays[0]) for x in arrays), name=f"f{i}")
        for i, (kernel, arrays) in enumerate(calls)
    ]
    module = eltc.compile(*exports, target=target)
    if not target.startswith("aarch64"):
        return [module[f"f{i}"](*arrays) for i, (_, arrays) in enumerate(calls)]
    results = [run_on_arm(module, f"f{i}", arrays, folder) for i, (_, arrays) in enumerate(calls)]
    return [each[0] if len(each) == 1 else tuple(each) for each in results]


def _signature(x, first):
    shape = ("n", *x.shape[1:]) if x.ndim and x.shape[0] == first.shape[0] else x.shape
    return f"{x.dtype}[{','.join(map(str, shape))}]"
