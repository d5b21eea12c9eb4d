"""Reads a checkpoint's bfloat16 tensors, without loading the file whole."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


class Checkpoint:
    """A safetensors file. Read by hand, since the numpy side of that library has no bfloat16."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            if not 0 < size < path.stat().st_size:
                raise ValueError("it is not a safetensors file (in a Git clone, run `git lfs pull`)")
            self._index = json.loads(file.read(size))
        self._start = 8 + size

    def __getitem__(self, name: str) -> NDArray[np.uint16]:
        if not (entry := self._index.get(name)):
            raise ValueError(f"it has no tensor {name}")
        if entry["dtype"] != "BF16":
            raise ValueError(f"{name} is {entry['dtype']}, not BF16")
        offset, end = (self._start + at for at in entry["data_offsets"])
        if end > self._path.stat().st_size:
            raise ValueError("it is cut short")
        return np.memmap(self._path, np.uint16, "r", offset, tuple(entry["shape"]))


def widen(bfloat16: NDArray[np.uint16]) -> NDArray[np.float32]:
    return (bfloat16.astype(np.uint32) << 16).view(np.float32)
