"""The stored form of an artifact, which every later release must read and give the same digest."""

import json

from trainshed_proto.files import Artifact, ArtifactPart
from trainshed_proto.inputs import JobInputs
from trainshed_proto.launch import Save
from trainshed_shared.artifacts.manifest import Entry, Location, ManifestBuilder, decode_entry

ENTRIES = [
    Entry('a "b"\\\t\x1f\x7f\u2028é😀', size=3, checksums=["ab" * 32], locations=[Location("packs/1", 36, 3)]),
    Entry("bin/run", size=1, executable=True, checksums=["cd" * 32], locations=[Location("k", 0, 1)], modified_ns=7),
    Entry("empty", "folder"),
    Entry("latest", "link", target="bin/run"),
    Entry("nothing"),
]
STORED = f"""\
{{"format":1}}
{{"path":"a \\"b\\"\\\\\\t\\u001f\x7f\u2028é😀","size":3,"checksums":["{"ab" * 32}"],"locations":[["packs/1",36,3]]}}
{{"path":"bin/run","size":1,"executable":true,"checksums":["{"cd" * 32}"],"locations":[["k",0,1]],"modified_ns":7}}
{{"path":"empty","type":"folder"}}
{{"path":"latest","type":"link","target":"bin/run"}}
{{"path":"nothing"}}
""".encode()


def built(entries):
    manifest = ManifestBuilder()
    for entry in entries:
        manifest.add(entry)
    return manifest


def test_entries_are_written_in_the_stored_form_and_keep_their_digest():
    assert built(ENTRIES).content() == STORED
    assert built(ENTRIES).describe("key").digest == "96b935e1d3aa1f0b9a03900d551d2a81145a82622ccb5b9b93c3b8153a3eda14"


def test_the_stored_form_is_read_whole():
    assert list(map(decode_entry, STORED.splitlines()[1:])) == ENTRIES


def test_what_does_not_apply_to_an_entrys_type_is_left_out():
    odd = [Entry("file", target="x"), Entry("folder", "folder", executable=True)]
    assert built(odd).content() == built([Entry("file"), Entry("folder", "folder")]).content()


def test_an_artifact_is_stored_under_the_key_tree():
    artifact = Artifact(manifest="m", digest="d", files=1, size=1)
    stored = json.loads(JobInputs(pretrained=[ArtifactPart(artifact=artifact)]).model_dump_json())
    assert stored["pretrained"] == [{"tree": artifact.model_dump(), "path": "", "withheld": []}]
    assert JobInputs.model_validate(stored).pretrained[0].artifact == artifact
    assert Save.model_validate({"tree": artifact.model_dump()}).artifact == artifact
