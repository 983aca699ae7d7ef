"""Prints, for pip, the lowest version that pyproject.toml allows of each dependency and of onnx."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))["project"]
for requirement in (*project["dependencies"], *project["optional-dependencies"]["onnx"]):
    if ">=" in requirement:
        print(requirement.replace(">=", "=="))
