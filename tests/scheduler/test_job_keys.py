"""A job key is declared in one place: its field."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import trainshed_proto
from trainshed_proto.configurations import Configuration
from trainshed_proto.models import Lineage
from trainshed_proto.spec import keys_where
from trainshed_scheduler.state.tables import JobRow

NEW_KEYS = """
    ordinary: int = 0
    seed: Annotated[int, Key(kept_by_evaluation=True, changes_at_resume=True, compared="never")] = 0
    cache: Annotated[str, Key(in_registry=True, refused_locally="Leave it out.")] = ""
    licence: Annotated[str, Key(secret=True)] = ""
    pattern: Annotated[str, Key(written_as="text")] = ""
    labels: Annotated[dict[str, str], Key(written_as="map_of_text", replaced_whole=True)] = {}
    tokenizer: Annotated[str | dict[str, str], Key(local_path="weights")] = ""
"""

TREATMENT = """
import json
from trainshed_deploy.local_run import _refuse_what_needs_a_server
from trainshed_launch.resolution import resolve
from trainshed_proto.errors import BadInputError
from trainshed_proto.spec import JobSpec
from trainshed_scheduler.api.jobs.differences import compared_keys
from trainshed_scheduler.api.jobs.evaluation import evaluation_of
from trainshed_scheduler.api.jobs.pins import has_inputs
from trainshed_scheduler.api.jobs.resume import check_may_change
from trainshed_scheduler.state.tables import JobRow

def passes(check, value):
    try:
        check(value)
    except BadInputError:
        return False
    return True

output = {"manifest": "m", "digest": "d", "files": 1, "size": 1}
trained = JobRow(id="t-1", kind="training", state="succeeded", output=output)
found = {}
for name, value in {"ordinary": 7, "seed": 7, "cache": "x", "licence": "x"}.items():
    spec = resolve(JobSpec(command="true", **{name: value}))
    facts = {
        "stored": spec.without_secrets().to_document()[name] == value,
        "compared": name in compared_keys(spec.to_document()),
        "evaluated": getattr(evaluation_of(trained, spec.to_document(), {"command": "true"}), name) == value,
        "resumed": passes(check_may_change, {name: value}),
        "pinned": has_inputs(spec),
        "local": passes(_refuse_what_needs_a_server, spec),
    }
    found[name] = [fact for fact, holds in facts.items() if holds]
print(json.dumps(found))
"""


CLIENT = """
import asyncio, json, sys
from unittest.mock import AsyncMock
from trainshed._api.local_paths import upload_local_paths
from trainshed._api.uploads import AsyncUploads
from trainshed._job_file import WrittenFile
from trainshed_proto.documents import parse_document, parse_overrides

AsyncUploads.send_data = AsyncMock(**{"return_value.id": "u-1"})
written = WrittenFile.load(
    {"labels": {"old": "1"}, "tokenizer": sys.executable},
    parse_document(b"labels: {new: null}") | parse_overrides(["pattern=[a-z]"]),
)
print(json.dumps(asyncio.run(upload_local_paths(None, written, None))))
"""


def printed_with_new_keys(script, tmp_path):
    source = shutil.copytree(Path(trainshed_proto.__file__).parent, tmp_path / "trainshed_proto") / "spec.py"
    source.write_text(source.read_text().replace("class JobSpec(Strict):\n", f"class JobSpec(Strict):{NEW_KEYS}"))
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    return json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))


def test_the_client_reads_merges_and_uploads_a_new_key_as_its_field_says(tmp_path):
    expected = {"labels": {"new": "null"}, "pattern": "[a-z]", "tokenizer": {"upload": "u-1"}}
    assert printed_with_new_keys(CLIENT, tmp_path) == expected


def test_a_new_key_needs_one_line_in_the_job_file_model(tmp_path):
    assert printed_with_new_keys(TREATMENT, tmp_path) == {
        "ordinary": ["stored", "compared", "local"],
        "seed": ["stored", "evaluated", "resumed", "local"],
        "cache": ["stored", "compared", "pinned"],
        "licence": ["local"],
    }


def test_a_property_that_needs_a_counterpart_has_one():
    assert set(keys_where(lambda key: key.column)) <= set(JobRow.__table__.columns.keys())
    assert set(keys_where(lambda key: key.from_model)) <= Configuration.model_fields.keys()
    assert set(keys_where(lambda key: key.in_lineage)) <= Lineage.model_fields.keys()
