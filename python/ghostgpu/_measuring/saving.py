"""Keeping a dry run's meaningless weights away from the user's checkpoints."""

import builtins
import contextlib
import functools
import io
import os
import pickle
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ghostgpu import _core
from ghostgpu._bindings import registry, storage
from ghostgpu._hook import AfterImport
from ghostgpu._text import printable, say

_SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".distcp", ".metadata", ".pkl")
_BEGINNINGS = (b"PK\x03\x04", b"\x80\x02\x8a\x0a")  # torch.save's two formats

_open = builtins.open
_started = time.time()
_unsaved: set[str] = set()  # files that the program believes it has written
_has_serialised_unreal = False


@functools.cache
def _say(message: str) -> None:
    say(f"dry run: {printable(message)}")


class _Search(pickle.Pickler):
    found = False

    def persistent_id(self, value: Any) -> int | None:
        if not torch.is_storage(value):
            return None
        untyped: Any = getattr(value, "_untyped_storage", value)
        with registry.unobserved():
            self.found |= untyped.device.type != "meta" and torch.ops.ghostgpu.is_unreal(
                storage.bytes_of(untyped)
            )
        return 0


def _is_unreal(value: object) -> bool:
    with _open(os.devnull, "wb") as nowhere:
        search = _Search(nowhere)
        try:
            search.dump(value)
        except Exception:  # it may need the program's own pickler, and then anything may be in it
            return _core.skip_count() > 0
    return search.found


def _path_of(target: object) -> str | None:
    return (
        os.path.abspath(os.fsdecode(target))
        if isinstance(target, str | bytes | os.PathLike)
        else None
    )


def _guard_saving(function: Callable[..., Any], *names: str) -> Callable[..., Any]:
    """`names` are those of its first parameters: what is saved, and unless it returns that, where."""

    @functools.wraps(function)
    def save(*arguments: Any, **named: Any) -> Any:
        global _has_serialised_unreal
        given = dict(zip(names, arguments, strict=False)) | named
        target = given.get(names[1]) if names[1:] else None
        path = _path_of(target)
        if not _is_unreal(given.get(names[0])):
            # The real parts of a checkpoint, such as a schedule, belong with its weights.
            return (
                None
                if path and _is_precious(path) and _refuses(path)
                else function(*arguments, **named)
            )
        if target is None or isinstance(target, io.BytesIO):
            _has_serialised_unreal = True
            return function(*arguments, **named)
        if path:
            _unsaved.add(path)
        _say(f"not saving {path or 'to an open file'}, because its tensors were skipped")
        return None

    return save


def _is_checkpoint(path: str) -> bool:
    if path.endswith(_SUFFIXES) or not os.path.isfile(path):
        return path.endswith(_SUFFIXES)
    with contextlib.suppress(OSError), _open(path, "rb") as file:
        return file.read(4) in _BEGINNINGS
    return False


def _is_precious(path: str) -> bool:
    """Whether it is a checkpoint from before the run, and the run has none to put in its place."""
    with contextlib.suppress(OSError):
        return (
            os.path.isfile(path)
            and os.stat(path).st_mtime < _started
            and _core.skip_count() > 0
            and _is_checkpoint(path)
        )
    return False


def _refuses(path: str) -> bool:
    """Opening a file empties it, which is before anyone can know what will be written to it."""
    refuses = _is_precious(path) or (_has_serialised_unreal and _is_checkpoint(path))
    if refuses:
        _unsaved.add(path)
        _say(f"not writing {path}, because it looks like a checkpoint")
    return refuses


@functools.wraps(_open)
def _guarded_open(file: Any, mode: str = "r", *arguments: Any, **named: Any) -> Any:
    path = _path_of(file) if "b" in mode and "w" in mode else None
    if path and _refuses(path):
        with tempfile.TemporaryFile() as nameless:  # the null device cannot be synced
            return _open(os.dup(nameless.fileno()), mode)
    return _open(file, mode, *arguments, **named)


def _guard_moving(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def move(src: Any, dst: Any, **named: Any) -> Any:
        source, target = _path_of(src), _path_of(dst)
        if not source or not target or named:
            return function(src, dst, **named)
        if source in _unsaved and not os.path.exists(source):
            _unsaved.add(target)
        elif _is_precious(source):
            _say(f"not moving the checkpoint {source}")
        elif _refuses(target):
            os.unlink(source)
        else:
            function(src, dst)
        return None

    return move


def _guard_removing(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def remove(path: Any, *arguments: Any, **named: Any) -> Any:
        whole = _path_of(path) if named.get("dir_fd") is None else None
        if whole in _unsaved and not os.path.exists(whole or ""):
            return None
        if whole and any(_is_precious(str(file)) for file in (whole, *Path(whole).rglob("*"))):
            return _say(f"not removing the checkpoint {whole}")
        return function(path, *arguments, **named)

    return remove


def _guard_safetensors() -> None:
    module = sys.modules["safetensors.torch"]
    registry.patch(
        module,
        save=_guard_saving(module.save, "tensors"),
        save_file=_guard_saving(module.save_file, "tensors", "filename"),
    )


def start() -> None:
    save = _guard_saving(torch.save, "obj", "f")
    registry.patch(torch, save=save)
    registry.patch(torch.serialization, save=save)
    if "safetensors.torch" in sys.modules:
        _guard_safetensors()
    else:
        sys.meta_path.insert(0, AfterImport("safetensors.torch", _guard_safetensors))
    # Libraries serialise to memory and write that, save under another name, and prune old saves.
    registry.patch(builtins, open=_guarded_open)
    registry.patch(io, open=_guarded_open)
    registry.patch(os, replace=_guard_moving(os.replace), rename=_guard_moving(os.rename))
    registry.patch(os, remove=_guard_removing(os.remove), unlink=_guard_removing(os.unlink))
    registry.patch(shutil, rmtree=_guard_removing(shutil.rmtree))
