"""Hatch's build hook. It writes the model classes' type stub for a wheel, an sdist or an editable install."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

STUB = "src/neuralcf/recommender/classes.pyi"


class StubHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        stub_text = runpy.run_path(str(root / "tools" / "model_stub.py"))["stub_text"]
        (root / STUB).write_text(stub_text(root / "src"), encoding="utf-8")
        build_data["artifacts"].append(f"/{STUB}")  # git ignores it, so Hatch would leave it out
