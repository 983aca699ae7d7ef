"""Opens artifacts. Only a rebuild needs the compiler."""

from __future__ import annotations

import os
import re
import warnings
from pathlib import Path

from eltc.api.module import Module
from eltc.base.errors import ArtifactError, CompileError
from eltc.base.target_names import split_target
from eltc.runtime import artifact
from eltc.runtime.artifact import Artifact
from eltc.runtime.devices import DEVICES, device_for, why_unsupported


def load(path: str | os.PathLike[str], *, target: str | None = None) -> Module:
    """Opens a .vmfb file, or the best build in a folder: a CPU's first, or the one for `target`.

    An artifact is native code. Trust it as you would a shared library.
    """
    path = Path(path)
    name, index = split_target(re.sub(r"(?i)\.toml$", "", Path(target).name)) if target else (None, None)
    files = artifact.files_at(path)
    builds = {file: artifact.read(file) for file in files}
    if len({tuple(sorted(f.source.name for f in build.manifest.functions)) for build in builds.values()}) > 1:
        listed = ", ".join(file.name for file in files)
        raise ArtifactError(f"the folder {path} has builds of different modules ({listed}); name one file")
    if name is not None:
        builds = _for_target(builds, name, path)
    reasons = {file: why_unsupported(build.manifest.requires, index) for file, build in builds.items()}
    if None not in reasons.values():
        raise ArtifactError("; ".join(f"{file} cannot run here: {reason}" for file, reason in reasons.items()))
    best = max((file for file in builds if reasons[file] is None), key=lambda file: _merit(builds[file]))
    return _opened(builds[best], best, index)


def _merit(build: Artifact) -> tuple[bool, int]:
    """Code that runs on the arrays where they are is best, and then code that uses the most features."""
    needs = build.manifest.requires
    return not device_for(needs).has_own_memory, len(needs.features)


def _for_target(builds: dict[Path, Artifact], name: str, path: Path) -> dict[Path, Artifact]:
    """The builds with this name. Failing that, "cpu" and "vulkan" mean any build of their kind."""
    named = {file: build for file, build in builds.items() if build.manifest.target_name == name}
    known = {file: build for file, build in builds.items() if build.manifest.requires.architecture in DEVICES}
    alike = {file: build for file, build in known.items() if name == device_for(build.manifest.requires).kind}
    if not named and not alike:
        present = ", ".join(build.manifest.target_name for build in builds.values())
        raise ArtifactError(f"{path} has no build for target {name}; it has {present}")
    return named or alike


def _opened(build: Artifact, path: Path, index: int | None) -> Module:
    try:
        module = Module(build, index)
        module._device.load(module._program())
    except (RuntimeError, ValueError) as error:
        problem = (
            f"{path} was built with IREE {build.manifest.iree}, and the installed IREE cannot load it "
            f"({str(error).rsplit(';', 1)[-1].strip()})"
        )
    else:
        return module
    try:
        from eltc.api.building import rebuild

        module = Module(rebuild(build.manifest), index)
    except (ImportError, CompileError) as error:
        raise ArtifactError(
            f"{problem}; build it again with this eltc, or install eltc with its compiler so that it can "
            f"be rebuilt when it is loaded ({error})"
        ) from None
    warnings.warn(f"{problem}; it was rebuilt, and .save() keeps the new build", stacklevel=3)
    return module
