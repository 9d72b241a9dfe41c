"""What the scheduler asks of the registry. Private."""

from typing import Any

from pydantic import BaseModel

from trainshed_proto.files import StoredTree, TreePart
from trainshed_proto.inputs import Credential, JobInputs, Origin
from trainshed_proto.jobs import NewPublication
from trainshed_proto.models import Lineage, ModelVersion
from trainshed_proto.spec import JobSpec


class PinRequest(BaseModel):
    """Resolve a job's inputs, and keep them."""

    document: dict[str, Any]  # the job file as it was written, without its secret variables
    job_outputs: dict[str, StoredTree] = {}  # of the jobs that it takes pretrained weights from
    foreign_jobs: list[str] = []  # those of them that are somebody else's
    derived_from: str | None = None  # a job that the caller may see, and whose inputs they may so reuse
    same_code: str | None = None  # the digest of that job's code, if this one names the same
    git_hosts: list[str] = []  # those whose token that code needed
    code_of_model: str | None = None  # the name of the model that gave that job its code
    own_uploads: list[str] = []  # the ids that that job's file names, unlike those behind its datasets and weights
    known_model: ModelVersion | None = None  # that job's model, as it was, if this one names the same
    known_weights: dict[str, str] = {}  # the digests of that job's pretrained model versions
    is_clone: bool = False
    skip_environment: bool = False  # a sweep's later jobs take the first one's


class Pinned(BaseModel):
    spec: JobSpec  # filled in from its model, with everything at a fixed version
    inputs: JobInputs = JobInputs()
    credentials: dict[str, Credential] = {}
    audiences: dict[str, list[str]] = {}  # of the inputs that not everyone sees, by a phrase like "dataset `x`"


class PublicationRequest(BaseModel):
    """Copy weights into the library, as a version made by a job."""

    publication: NewPublication
    weights: list[TreePart]
    published_job: Origin
    made_by: Origin | None  # for an evaluation of a job, that job
    evaluated_version: str | None  # for an evaluation of a version
    audience: list[str] | None = None  # who sees the job and the jobs that made its weights; None is everyone


class PublishedVersion(ModelVersion):
    notices: list[str] = []


class RegisteredLineage(BaseModel):
    """All that the registry knows. The scheduler removes what the caller may not see, and adds the jobs."""

    lineage: Lineage
    job_id: str | None
    job_is_open: bool
    job_facts: dict[str, Any]  # fields of Lineage that tell how the job was set up
    creator: str
    weights_manifest: str | None = None  # the key of the manifest of the version's weights
