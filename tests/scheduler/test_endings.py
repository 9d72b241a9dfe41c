"""What becomes of a job when an attempt ends."""

import pytest

from trainshed_proto.spec import JobSpec
from trainshed_scheduler.state.attempts.endings import is_retried_after_lost_node
from trainshed_scheduler.state.tables import JobRow


@pytest.mark.parametrize(
    ("keys", "retries", "is_retried"),
    [
        ({}, 0, False),
        ({"retry": 1}, 0, True),
        ({"retry": 1}, 1, False),
        ({"resumable": True}, 2, True),
        ({"resumable": True}, 3, False),
        ({"resumable": True, "retry": False}, 0, False),
        ({"resumable": True, "retry": 0}, 0, False),
        ({"resumable": True, "retry": {"when": "failed"}}, 0, False),
    ],
)
def test_a_resumable_job_is_retried_after_a_lost_node_unless_it_says_otherwise(keys, retries, is_retried):
    job = JobRow(spec=JobSpec(command="true", **keys).to_document(), retries=retries)
    assert is_retried_after_lost_node(job) == is_retried
