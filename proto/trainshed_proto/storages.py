"""Storages: S3 prefixes and shared folders that an administrator has registered."""

import re
from datetime import datetime
from pathlib import PurePath, PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from trainshed_proto.base import BaseModel
from trainshed_proto.fields import InnerPath, Line, Name, Secret, Strict, matching, text_of
from trainshed_proto.paths import check_path

_SYSTEM_FOLDERS = ("/bin", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/proc", "/sbin", "/sys", "/usr")
_PLATFORM_FOLDERS = ("/opt/trainshed", "/.trainshed")  # each layout adds its own


def overlap(one: str | PurePath, other: str | PurePath) -> bool:
    """Whether two absolute paths are the same, or one lies in the other."""
    return PurePosixPath(one).is_relative_to(other) or PurePosixPath(other).is_relative_to(one)


def _absolute(path: str, example: str) -> str:
    if not path.startswith("/") or not path.strip("/") or ".." in path.split("/"):
        raise ValueError(f"{path[:80]!r} cannot be used. Give an absolute path without `..`, like {example}.")
    return "/" + check_path("/".join(part for part in path.split("/") if part not in ("", ".")))


def _mount_point(path: str) -> str:
    path = _absolute(path, "/mnt/corpus")
    taken = [folder for folder in (*_SYSTEM_FOLDERS, *_PLATFORM_FOLDERS) if overlap(path, folder)]
    if taken:
        raise ValueError(f"Every job needs {taken[0]} as it is. Mount it elsewhere, like /mnt/corpus.")
    return path


def _endpoint(url: str) -> str:
    # The message leaves the address out, since it may hold a password.
    match = re.fullmatch(r"(?a)https?://([\w.-]+|\[[0-9a-fA-F:]+\])(?::(\d{1,5}))?/?", url)
    if not match or not 0 < int(match[2] or 1) < 2**16:
        raise ValueError("Give the server's address alone, like https://s3.example.com or http://10.0.0.5:9000.")
    return url.rstrip("/")


def split_s3(address: str) -> tuple[str, str]:
    """The bucket and the prefix of `s3://BUCKET/PREFIX`."""
    bucket, _, prefix = address.removeprefix("s3://").partition("/")
    return bucket, prefix


def _s3_address(address: str) -> str:
    bucket, prefix = split_s3(address.rstrip("/"))
    if not address.startswith("s3://") or not re.fullmatch(r"(?a)[^\W_][\w.-]{1,61}[^\W_]", bucket):
        raise ValueError("Write it like s3://bucket or s3://bucket/prefix.")
    return f"s3://{bucket}/{check_path(prefix)}" if prefix else f"s3://{bucket}"


MountPoint = Annotated[Line, AfterValidator(_mount_point)]
Users = Annotated[list[Name], Field(max_length=1000)]


class StorageSource(Strict):
    storage: Name
    path: InnerPath = ""


class StorageMount(StorageSource):
    read_only: bool = True


class NewStorage(Strict):
    name: Name
    folder: Annotated[Line, AfterValidator(lambda path: _absolute(path, "/mnt/nas"))] | None = Field(
        None, description="A folder that every node has at this path."
    )
    s3: Annotated[Line, AfterValidator(_s3_address)] | None = Field(None, description="`s3://BUCKET/PREFIX`")
    endpoint: Annotated[Line, AfterValidator(_endpoint)] | None = None
    region: Annotated[Line, matching(r"[A-Za-z0-9][\w-]{0,62}", "Write it like us-east-1.")] | None = Field(
        None, description="Else the endpoint names it, or the server is asked."
    )
    virtual_hosted: bool = Field(False, description="Address the bucket as BUCKET.HOST. Known clouds need no telling.")
    access_key: Annotated[Line, text_of(at_least=1, at_most=1000)] | None = Field(None, repr=False)
    secret_key: Secret | None = Field(None, repr=False)
    users: Users = Field([], description="Who may use it, beside administrators.")
    everyone: bool = False
    read_only: bool = False

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if bool(self.folder) == bool(self.s3):
            raise ValueError("Give either `folder` or `s3`.")
        if self.folder and (self.endpoint or self.region or self.virtual_hosted or self.access_key or self.secret_key):
            raise ValueError("A folder has no endpoint, region or keys. Remove them.")
        if missing := [key for key in ("endpoint", "access_key", "secret_key") if self.s3 and not getattr(self, key)]:
            raise ValueError(f"An S3 storage also needs: {', '.join(missing)}.")
        return self


class StorageChange(Strict):
    """What is left out stays as it is."""

    users: Users | None = None
    everyone: bool | None = None


class StorageLocation(BaseModel):
    folder: str | None = None
    s3: str | None = None
    endpoint: str | None = None
    region: str | None = None
    virtual_hosted: bool = False


class Storage(StorageLocation):
    name: str
    users: list[str] = Field(description="Who may use it, beside administrators.")
    everyone: bool
    read_only: bool
    created_at: datetime


class ResolvedStorage(StorageLocation):
    """A place in a storage, as a node needs it. Its keys travel apart. Private."""

    storage: str
    path: str
    users: list[str] | None = Field([], description="Who could use the storage at submission. None is everyone.")
