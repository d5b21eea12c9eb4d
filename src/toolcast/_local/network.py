"""Runs the converted graph, and remembers the keys and values of the tokens that it has read."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from numpy.typing import NDArray

_CHUNK = 128  # tokens read in one step: bounds the memory of attention, and the wait after a cancellation


class Network:
    def __init__(self, folder: Path) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Spinning threads would slow the tools and whatever else shares the processor.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
        pasts = [entry for entry in self._session.get_inputs() if entry.name.startswith("past_")]
        _, heads, _, head_size = pasts[0].shape
        self._cache = np.zeros((len(pasts), 1, heads, 0, head_size), np.float32)
        self._read: list[int] = []
        self._binding = self._session.io_binding()

    def remembered(self, tokens: list[int]) -> int:
        """How many leading tokens need not be read again. The last one always is, for its logits."""
        limit = min(len(self._read), len(tokens) - 1)
        return next((index for index in range(limit) if self._read[index] != tokens[index]), limit)

    def predict(self, tokens: list[int], check_cancelled: Callable[[], None]) -> NDArray[np.float32]:
        """The logits of the token that follows `tokens`."""
        del self._read[self.remembered(tokens) :]
        self._reserve(len(tokens))
        for start in range(len(self._read), len(tokens), _CHUNK):
            check_cancelled()
            logits = self._step(tokens[start : start + _CHUNK])
        return logits

    def _step(self, tokens: list[int]) -> NDArray[np.float32]:
        length = len(self._read) + len(tokens)
        inputs = {
            "tokens": np.array([tokens], np.int64),
            "last_position": np.array([length - 1], np.int32),
            "length": np.array(length, np.int32),
        }
        for name, array in inputs.items():
            self._binding.bind_cpu_input(name, array)
        self._session.run_with_iobinding(self._binding)
        self._read += tokens
        return np.array(self._binding.get_outputs()[0].numpy(), np.float32).ravel()

    def _reserve(self, length: int) -> None:
        slots, _, heads, capacity, head_size = self._cache.shape
        if length <= capacity:
            return
        grown = np.zeros((slots, 1, heads, length + length // 4 + 256, head_size), np.float32)
        grown[:, :, :, :capacity] = self._cache
        self._cache = grown
        self._binding.bind_output(self._session.get_outputs()[0].name)
        for slot, array in enumerate(grown):
            # Past and present share one buffer, so a step appends in place and copies nothing.
            buffer = ("cpu", 0, np.float32, array.shape, array.ctypes.data)
            self._binding.bind_input(f"past_{slot}", *buffer)
            self._binding.bind_output(f"present_{slot}", *buffer)
