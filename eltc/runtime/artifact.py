"""The artifact file: IREE's bytecode, which is also a ZIP, with a manifest added and a checksum at its end.

docs/deployment.md describes the format.
"""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import NamedTuple

from eltc.base.errors import ArtifactError
from eltc.runtime.manifest import FORMAT, Manifest

SUFFIX = ".vmfb"
_MANIFEST = "eltc.json"
_SEAL = b"eltc sha256:"  # starts the ZIP's comment, whose digest covers every byte before it
_DIGITS = 64


class Artifact(NamedTuple):
    data: bytes
    manifest: Manifest


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def pack(bytecode: bytes, manifest: Manifest) -> Artifact:
    stream = io.BytesIO(bytecode)
    with zipfile.ZipFile(stream, "a") as archive:
        text = json.dumps(manifest._replace(checksum=f"sha256:{_digest(archive.read('module.fb'))}").to_json())
        member = zipfile.ZipInfo(_MANIFEST)  # which has a fixed date, so that builds repeat
        member.create_system = 3
        archive.writestr(member, text)
        archive.comment = _SEAL + bytes(_DIGITS)
    body = stream.getvalue()[:-_DIGITS]
    return Artifact(body + _digest(body).encode(), Manifest.from_json(json.loads(text)))


def files_at(path: Path) -> list[Path]:
    """`path` itself, or the builds in it if it is a folder."""
    if not path.is_dir():
        return [path]
    if not (files := sorted(file for file in path.glob("[!.]*") if file.suffix.lower() == SUFFIX)):
        raise ArtifactError(f"the folder {path} has no {SUFFIX} file")
    return files


def read(path: Path) -> Artifact:
    """Checks all that can be checked about the file itself. Whether this machine runs it is another matter."""
    try:
        if path.exists() and not path.is_file():
            raise ArtifactError(f"{path} is not a regular file")
        with path.open("rb") as file:
            if file.read(4) != b"PK\x03\x04":
                raise ArtifactError(f"{path} is not an eltc artifact: it is empty, damaged or not a .vmfb file")
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise ArtifactError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    damaged = ArtifactError(f"{path} is truncated or altered: its checksum does not match; copy or build it again")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if _MANIFEST not in archive.namelist() and not archive.comment.startswith(_SEAL):
                raise ArtifactError(f"{path} is not an eltc artifact: it has no manifest, so another tool built it")
            manifest = json.loads(archive.read(_MANIFEST))
            version = int(manifest["format"])
    except ArtifactError:
        raise
    except Exception:  # zipfile raises a dozen kinds of error on damaged input
        raise damaged from None
    if version > FORMAT:  # first, since a later format may seal its files in another way
        raise ArtifactError(
            f"{path} has format {version}, from eltc {manifest.get('eltc')}, but this eltc reads up to "
            f"format {FORMAT}; upgrade to a newer eltc"
        )
    if data[-_DIGITS:] != _digest(data[:-_DIGITS]).encode():
        raise damaged
    return Artifact(data, Manifest.from_json(manifest))
