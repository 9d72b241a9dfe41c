"""Asks a file whether it is complete. The formats that checkpoints come in can tell."""

import contextlib
import io
import json
import math
import os
import pickle
import pickletools
import re
import struct
import zipfile
from enum import Enum, auto
from typing import IO

from trainshed_proto.limits import MIB

_HEAD_BYTES, _LARGEST_HEADER = 512, 16 * MIB
_NPY, _HDF5 = b"\x93NUMPY", b"\x89HDF\r\n\x1a\n"
_NPY_LAYOUT = re.compile(rb"'descr': '[<>|=]([biufc])(\d+)', 'fortran_order': \w+, 'shape': \(([\d, ]*)\)")
_SURELY_A_FORMAT = (".npy", ".npz", ".safetensors", ".keras", ".h5", ".hdf5", ".zip", ".json")
_OPCODES, _MOST_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}, 100_000
_LENGTH_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
}
_TORCH_TRAILER = re.compile(r"[^/]+/(version|byteorder|\.data/serialization_id|\.format_version|\.storage_alignment)")


class Verdict(Enum):
    COMPLETE = auto()
    FRAGMENT = auto()
    # These two cannot say.
    TEXT = auto()
    BINARY = auto()


def judge(descriptor: int, path: str) -> Verdict:
    """Nothing in the file is trusted or run."""
    with open(descriptor, "rb", closefd=False) as file:
        size, head = os.fstat(descriptor).st_size, file.read(_HEAD_BYTES)
        file.seek(0)
        try:
            is_complete = _is_complete(file, head, size, path)
        except Exception:  # each of these parsers has its own errors for what is cut short
            is_complete = False
    if is_complete is None:
        return Verdict.TEXT if _is_text(head) else Verdict.BINARY
    return Verdict.COMPLETE if is_complete else Verdict.FRAGMENT


def _is_complete(file: IO[bytes], head: bytes, size: int, path: str) -> bool | None:
    if not size:
        return False if path.endswith(_SURELY_A_FORMAT) else None
    if head.startswith(b"PK\x03\x04"):
        return _zip_is_complete(file)
    if head.startswith(_NPY):
        return _npy_is_complete(file, size)
    if head.startswith(_HDF5):
        return _hdf5_is_complete(head, size)
    if head[5:10] == b'\0\0\0{"' or (path.endswith(".safetensors") and head[5:9] == b"\0\0\0{"):
        return _safetensors_is_complete(file, size)
    if head[:2] in (b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5"):
        return _pickle_ends_at(file, size) or None  # joblib and older PyTorch put raw data within or after it
    if path.endswith(".json") and head.lstrip().startswith((b"{", b"[")) and size <= _LARGEST_HEADER:
        return _json_is_complete(file.read(size))
    return None


def _is_text(head: bytes) -> bool:
    return bool(head) and not re.search(rb"[\0-\x06\x0e-\x1a\x1c-\x1f]", head)


def _zip_is_complete(file: IO[bytes]) -> bool:
    """PyTorch and NumPy close the zip properly even when an exception cuts their saving short."""
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        names, last = {member.filename for member in members}, members[-1]
        if all(map(_TORCH_TRAILER.fullmatch, names)):
            return False
        top = members[0].filename.partition("/")[0]
        if members[0].filename == f"{top}/data.pkl" and members[0].file_size <= _LARGEST_HEADER:
            return all(f"{top}/data/{key}" in names for key in _storage_keys(archive.read(members[0])))
        if last.filename.endswith(".npy") and last.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with archive.open(last) as array:
                return _npy_is_complete(array, last.file_size) is not False
    return True


def _storage_keys(pickled: bytes) -> set[str]:
    """Each tensor's data is named by a tuple that holds its key, followed by the opcode BINPERSID."""
    keys, key = set(), None
    for opcode, argument, _ in pickletools.genops(io.BytesIO(pickled)):
        if opcode.name == "MARK":
            key = None
        elif isinstance(argument, str) and argument.isdigit():
            key = argument
        elif opcode.name == "BINPERSID" and key:
            keys.add(key)
    return keys


def _pickle_ends_at(file: IO[bytes], size: int) -> bool:
    """It steps over frames and arguments without reading them."""
    file.seek(size - 1)
    if file.read(1) != pickle.STOP:
        return False
    file.seek(0)
    for _ in range(_MOST_OPCODES):
        if not (opcode := _OPCODES.get(file.read(1))) or opcode.name == "STOP":
            return opcode is not None and file.tell() == size
        width = opcode.arg.n if opcode.arg else 0
        if width == pickletools.UP_TO_NEWLINE:
            for _ in range(2 if opcode.name in ("GLOBAL", "INST") else 1):
                file.readline(_HEAD_BYTES)
        elif width < 0 or opcode.name == "FRAME":
            width = int.from_bytes(file.read(_LENGTH_BYTES.get(width, 8)), "little")
        if (position := file.tell() + max(0, width)) >= size:
            return position == size and opcode.name == "FRAME"
        file.seek(position)
    return False


def _npy_is_complete(file: IO[bytes], size: int) -> bool | None:
    width = 2 if file.read(8)[6] == 1 else 4
    length = int.from_bytes(file.read(width), "little")
    if 8 + width + length > size:
        return False
    if not (layout := _NPY_LAYOUT.search(file.read(min(length, _LARGEST_HEADER)))):
        return None  # objects, texts or records
    return size >= 8 + width + length + int(layout[2]) * math.prod(map(int, re.findall(rb"\d+", layout[3])))


def _hdf5_is_complete(head: bytes, size: int) -> bool:
    """The superblock gets the file's size when the file is flushed or closed."""
    version = head[8]
    width, base_at = (head[9], 12) if version >= 2 else (head[13], 24 + 4 * version)
    end_at = base_at + 2 * width
    return int.from_bytes(head[end_at : end_at + width], "little") == size


def _safetensors_is_complete(file: IO[bytes], size: int) -> bool | None:
    (length,) = struct.unpack("<Q", file.read(8))
    if length > _LARGEST_HEADER:
        return None
    header = file.read(length)
    if len(header) < length:
        return False
    ends = [int(end) for end in re.findall(rb'"data_offsets"\s*:\s*\[\s*\d+\s*,\s*(\d+)', header)]
    return size >= 8 + length + max(ends) if ends else None


def _json_is_complete(data: bytes) -> bool | None:
    """Some `.json` files hold a document on each line, or are written by `print`."""
    with contextlib.suppress(ValueError):
        json.loads(data)
        return True
    return False if data.count(b"{") + data.count(b"[") > data.count(b"}") + data.count(b"]") else None
