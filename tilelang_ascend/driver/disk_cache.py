"""Compiled programs on disk, so that a second process need not compile them.

An entry is a line with a checksum, and then JSON. It is written under another name and renamed, so
no reader sees half of one. Any entry that cannot be read is a miss, and a folder that cannot be
written is no error: a cache only saves time.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from platformdirs import user_cache_path

CACHE_VARIABLE = "TILE_ASCEND_CACHE"  # a folder, or "off"
MOST_BYTES = 256 * 2**20
# These make the IR in the key, or take what the passes made, so their own text changes no entry.
_NO_BEARING = {"__pycache__", "frontends", "tracer", "backends", "device", "prover", "fuzz", "cli"}
_SHARDS = 16  # a folder for each first digit of the key, so that a write lists few files


def folder() -> Path | None:
    chosen = os.environ.get(CACHE_VARIABLE)
    if chosen == "off":
        return None
    # Eviction deletes files, so it keeps to a folder that is ours alone.
    return Path(chosen or user_cache_path("tilelang_ascend")).expanduser() / "tile-programs"


@functools.cache
def _own_digest() -> str:
    digest = hashlib.sha256(f"{np.__version__} {ml_dtypes.__version__}".encode())
    for parent, children, names in os.walk(Path(__file__).parents[1]):
        children[:] = sorted(set(children) - _NO_BEARING)
        for name in sorted(name for name in names if name.endswith(".py")):
            with open(os.path.join(parent, name), "rb", buffering=0) as file:
                digest.update(name.encode() + b"\0" + file.read())
    return digest.hexdigest()


def key_of(inputs: Any) -> str:
    """`inputs` is JSON data: all that the result depends on, besides our own source."""
    return hashlib.sha256(json.dumps([_own_digest(), inputs]).encode()).hexdigest()


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).hexdigest().encode()


def read(root: Path, key: str) -> Any | None:
    path = root / key[0] / key
    try:
        checksum, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != _checksum(key, body):
        return None
    with suppress(OSError):
        os.utime(path)  # the least recently used go first
    return json.loads(body)


def write(root: Path, key: str, data: Any) -> None:
    shard, body = root / key[0], json.dumps(data, separators=(",", ":")).encode()
    with suppress(OSError):
        shard.mkdir(parents=True, exist_ok=True)
        unfinished = shard / f"{uuid.uuid4().hex}.part"
        unfinished.write_bytes(_checksum(key, body) + b"\n" + body)
        unfinished.replace(shard / key)
        _evict(shard)


def _evict(shard: Path) -> None:
    """What a killed writer left ages like any entry."""
    files, room = [], MOST_BYTES // _SHARDS
    for entry in list(os.scandir(shard)):
        with suppress(FileNotFoundError):  # another process may be evicting too
            files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    for _, size, path in sorted(files, reverse=True):
        if (room := room - size) < 0:
            Path(path).unlink(missing_ok=True)
