"""Uploads, datasets and the files in them."""

import hashlib
import re
import struct
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from trainshed_proto.actions import WithActions
from trainshed_proto.base import BaseModel
from trainshed_proto.fields import Description, Name, Page, Strict, Text
from trainshed_proto.limits import CHUNK_BYTES, CHUNKS_PER_REQUEST, DIRECT_CHUNKS_PER_REQUEST
from trainshed_proto.paths import check_path, link_destination
from trainshed_proto.visibility import LibraryVisibility, VisibilityOfAllVersions

ArchiveKind = Literal["zip", "tar"]
Checksum = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
FilePath = Annotated[str, AfterValidator(check_path)]

# In a pack, each chunk follows its SHA-256 and its length.
CHUNK_HEADER = struct.Struct(">32sI")


class FileInfo(BaseModel):
    path: str
    type: Literal["file", "link", "folder"] = Field("file", description="A folder is listed only if empty.")
    size: int = 0
    executable: bool = False
    target: str | None = Field(None, description="Where a link points.")
    checksums: list[str] = Field(
        [], description=f"The SHA-256 of each piece of {CHUNK_BYTES} bytes; the last piece may be shorter."
    )

    @property
    def version(self) -> str:
        """Its ETag, which is equal for equal contents."""
        return hashlib.sha256("".join(self.checksums).encode()).hexdigest()


class FilePage(Page[FileInfo]):
    withheld: list[str] = Field([], description="Credential files, which only their owner gets. On the first page.")
    incomplete: bool = Field(False, description="With `unpacked`: the archive holds more than could be listed.")


class ManifestLine(FileInfo):
    """One file of an upload, as its sender describes it."""

    path: FilePath
    size: int = Field(0, ge=0)
    checksums: list[Checksum] = []

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_line(self.path, self.type, self.size, self.target, self.checksums)
        return self


def check_line(path: str, kind: str, size: int, target: str | None, checksums: list[str]) -> None:
    """Raise ValueError unless the fields of a manifest's line agree with each other."""
    if len(checksums) != -(-size // CHUNK_BYTES) or (size and kind != "file"):
        raise ValueError(f"{path!r} needs one checksum for each {CHUNK_BYTES} bytes of a file.")
    if kind == "link" and link_destination(path, target or "") is None:
        raise ValueError(f"The link {path!r} points outside its folder.")


class Checksums(Strict):
    checksums: list[Checksum] = Field(max_length=CHUNKS_PER_REQUEST)


class PieceToSend(Strict):
    checksum: Checksum
    size: int = Field(ge=1, le=CHUNK_BYTES)


class PiecesToSend(Strict):
    pieces: list[PieceToSend] = Field(max_length=DIRECT_CHUNKS_PER_REQUEST)


class PieceReceipt(Strict):
    checksum: Checksum
    receipt: Name


class PieceReceipts(Strict):
    pieces: list[PieceReceipt] = Field(max_length=DIRECT_CHUNKS_PER_REQUEST)


class DirectUpload(BaseModel):
    checksum: str
    url: str
    fields: dict[str, str] = Field(description="Post them to `url` as a form, with the piece last, as `file`.")
    receipt: str


class DirectPiece(BaseModel):
    offset: int = Field(description="In its file.")
    size: int
    url: str = Field(description="It needs no credential, and is good for 15 minutes.")


class FileSelection(Strict):
    paths: list[Text] = Field(min_length=1, max_length=CHUNKS_PER_REQUEST)


class Upload(BaseModel):
    id: str
    digest: str = Field(description="Equal for equal contents.")
    files: int
    size: int
    archive: ArchiveKind | None = Field(description="Set if the one file is unpacked for jobs.")
    unpacked_files: int
    unpacked_size: int
    created_at: datetime


class NewDatasetVersion(Strict):
    upload: Name
    description: Description = ""
    visibility: VisibilityOfAllVersions = None


class DatasetVersion(BaseModel):
    dataset: str
    version: int
    description: str
    creator: str
    created_at: datetime
    upload: Upload


class Dataset(WithActions):
    name: str
    owner: str
    visibility: LibraryVisibility
    created_at: datetime
    latest: DatasetVersion


class Artifact(BaseModel):
    """Where a set of files lies in the store. Private."""

    manifest: str
    digest: str
    files: int
    size: int
    archive: ArchiveKind | None = None
    # The credential files in that archive. Only the registry knows them, and not of what earlier versions stored.
    packed_credentials: list[str] | None = Field(None, exclude=True)


# A field named `artifact` has the key "tree" in the JSON of database rows and runners' journals.
STORED_AS_TREE = ConfigDict(
    alias_generator=lambda name: "tree" if name == "artifact" else name, validate_by_name=True, serialize_by_alias=True
)


class ArtifactPart(BaseModel):
    """A file or folder of an artifact, or with no path all of it. Private."""

    model_config = STORED_AS_TREE

    artifact: Artifact
    path: str = ""
    withheld: list[str] = []  # credential files, which count as absent


def archive_kind(filename: str) -> ArchiveKind | None:
    """Judged by the name alone, since `.npz`, `.pt` and `.xlsx` files are zips that must stay whole."""
    name = filename.lower()
    if name.endswith(".zip"):
        return "zip"
    tars = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
    return "tar" if name.endswith(tars) else None


def is_other_archive(filename: str) -> bool:
    """Whether it is one that is searched for credential files, but never unpacked."""
    tars = (".tar.zst", ".tar.zstd", ".tzst", ".tar.lz4", ".tar.lzma", ".tar.lz", ".tlz", ".tar.z")
    is_numbered_part = re.search(r"(?i)\.part\d+\.rar\Z", filename)  # which cannot be read alone
    return filename.lower().endswith((".7z", ".rar", *tars)) and not is_numbered_part
