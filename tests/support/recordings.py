"""Recorded provider traffic, served again over loopback."""

import base64
import json

import pytest

from support.server import Answer
from support.shared import params, shared


def recordings(*folders):
    """Each recording in those folders, for `parametrize`, with its folder under "folder"."""

    def read():
        paths = [path for name in folders for path in sorted(shared(f"recordings/exchanges/{name}").glob("*.json"))]
        return [
            pytest.param(
                json.loads(path.read_bytes()) | {"folder": path.parent.name}, id=f"{path.parent.name}/{path.stem}"
            )
            for path in paths
        ]

    return params(read)


def is_stream(recording):
    return "stream" in recording or "stream_base64" in recording


def recorded_bytes(recording):
    if "stream_base64" in recording:
        return base64.b64decode(recording["stream_base64"])
    if "response" in recording:
        return json.dumps(recording["response"], ensure_ascii=False).encode()
    return recording.get("stream", recording.get("response_text")).encode()


def answer_of(recording, *, byte_by_byte=False):
    content = recorded_bytes(recording)
    headers = {name.lower(): value for name, value in recording.get("response_headers", {}).items()}
    if is_stream(recording):
        headers.setdefault("content-type", "text/event-stream")
    body = (content[i : i + 1] for i in range(len(content))) if byte_by_byte else content
    return Answer(body, recording["status"], headers)
