"""A replica's reports."""

from trainshed_proto.launch import Outcome, ReplicaId
from trainshed_runner.journal import JOURNAL_FILE, Journal, ReplicaState


def test_a_message_with_any_bytes_in_it_is_kept_once_and_can_be_stored(tmp_path):
    journal = Journal(tmp_path, ReplicaState(id=ReplicaId(job_id="t-1", attempt=1)), lambda: None)
    for _ in range(2):
        journal.notice("caf\udce9\0")
    journal.advance(outcome=Outcome(reason="caf\udce9\0"))
    report = ReplicaState.model_validate_json((tmp_path / JOURNAL_FILE).read_bytes()).report
    assert (report.sequence, report.notices, report.outcome.reason) == (2, [r"caf\udce9\x00"], r"caf\udce9\x00")
