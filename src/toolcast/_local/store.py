"""Fetches a checkpoint, converts it once, and keeps the result in the user's cache folder."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import sys
from pathlib import Path

from filelock import FileLock

from toolcast._local.request import Refusal

_FORMAT = 1  # raise it whenever the converted files change, so that old ones are not loaded
_COPIED = ("config.json", "tokenizer.json", "chat_template.jinja")
_WEIGHTS = "model.safetensors"
_REMEDY = (
    "The embedded engine runs dense Granite 4.0 checkpoints such as ibm-granite/granite-4.0-350m; "
    "serve other models with Ollama or llama.cpp (`--model ollama:NAME`)."
)


def converted(model: str) -> Path:
    """The folder that holds `model` (a Hugging Face id or a folder) ready to run, made if need be."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    cache = Path(os.environ.get("TOOLCAST_CACHE") or Path(home, "toolcast")).expanduser()
    folder = cache / "models" / _cache_name(model)
    try:
        if not folder.is_dir():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not folder.is_dir():  # another process may have made it while this one waited
                    _convert(model, folder)
    except OSError as error:
        raise Refusal(
            f"Cannot prepare {model!r} in {cache}: {error}. Set TOOLCAST_CACHE to a writable folder with 1 GB free."
        ) from error
    return folder


def _as_folder(model: str) -> Path | None:
    path = os.path.expanduser(model)
    return Path(path).resolve() if os.path.isdir(path) else None


def _cache_name(model: str) -> str:
    identity: list[object] = [model]
    if source := _as_folder(model):  # a folder's files can change under the same name
        files = [_fetch(model, name).stat() for name in (*_COPIED, _WEIGHTS)]
        identity = [str(source), *((file.st_size, file.st_mtime_ns) for file in files)]
    digest = hashlib.sha256(json.dumps([_FORMAT, *identity]).encode()).hexdigest()[:16]
    return re.sub(r"[^\w.-]", "_", (source or Path(model)).name[:40]) + f"-{digest}"


def _convert(model: str, folder: Path) -> None:
    from toolcast._local import graph

    # The folder gets its name only when it is whole. What a killed process left is cleared here.
    draft = Path(f"{folder}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        config = json.loads(_fetch(model, "config.json").read_bytes())
        if not graph.supports(config):
            raise Refusal(f"{model!r} has an unsupported architecture ({config.get('model_type')!r}). {_REMEDY}")
        if not _as_folder(model):
            print(f"Fetching {model} from Hugging Face (first use only) ...", file=sys.stderr)
        for name in _COPIED:
            shutil.copyfile(_fetch(model, name), draft / name)
        checkpoint = _fetch(model, _WEIGHTS)
        print(f"Converting the model into {folder} ...", file=sys.stderr)
        graph.build(config, checkpoint, draft)
        for path in draft.iterdir():
            with path.open("r+b") as file:
                os.fsync(file)
        draft.rename(folder)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Refusal(f"The files of {model!r} are damaged or of another kind ({error!r}). {_REMEDY}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _fetch(model: str, name: str) -> Path:
    if source := _as_folder(model):
        if not (source / name).is_file():
            raise Refusal(f"The folder {model!r} has no {name}. {_REMEDY}", 404)
        return source / name

    import httpx2
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(model, name))
    except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
        raise Refusal(
            f"Model {model!r} was not found: it is neither a folder nor a Hugging Face model that you can read. "
            "Check the spelling, or set HF_TOKEN for a private model.",
            404,
        ) from error
    except errors.RemoteEntryNotFoundError as error:
        raise Refusal(f"Model {model!r} has no {name}. {_REMEDY}", 404) from error
    except (OSError, RuntimeError, httpx2.HTTPError, errors.XetDownloadError) as error:
        raise Refusal(
            f"Could not download {name} of {model!r}: {error}\n"
            "Check the model's name and the connection, or give a folder that holds the model (`--model local:FOLDER`)."
        ) from error
