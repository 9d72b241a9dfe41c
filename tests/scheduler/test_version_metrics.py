"""A model version shows only the results of its own weights."""

import pytest

pytestmark = pytest.mark.needs("one_node")

SCORE = """echo "{\\"accuracy\\": $(cat /pretrained/*.pt | head -1)}" > /output/metrics.json"""


def accuracies(client, reference):
    """By job. The lineage and the table must agree."""
    lineage = client.models.lineage(reference)
    listed = {job.id: job.metrics["accuracy"] for job in (lineage.job, *lineage.evaluations) if job.metrics}
    runs = client.runs.of_model(reference).runs
    assert {run.job_id: run.metrics["accuracy"].last for run in runs if run.metrics} == listed
    assert lineage.derived_jobs == []
    return listed


def test_another_files_accuracy_is_not_shown(stack, client, jobs, name):
    command = """cd /output; echo 0.9 > best.pt; echo 0.1 > last.pt; echo '{"accuracy": 0.9}' > metrics.json"""
    job = jobs.wait(client.jobs.submit({"command": command}))
    evaluations = [client.jobs.evaluate(job.id, command=SCORE, path=path) for path in ("best.pt", "last.pt", "")]
    best, last, both = (jobs.wait(each).id for each in evaluations)
    client.jobs.publish(job.id, name, files=["last.pt"])
    client.jobs.publish(job.id, name)
    assert accuracies(client, f"{name}@1") == {last: 0.1}
    assert accuracies(client, f"{name}@2") == {job.id: 0.9, best: 0.9, last: 0.1, both: 0.9}
    assert f"trainshed compare {job.id}" in stack.cli("model", "metrics", f"{name}@1").stderr


def test_results_from_before_and_after_a_resume_stay_with_their_weights(client, jobs, name):
    command = """n=$TRAINSHED_ATTEMPT; cd /output; echo $n > w.pt; echo "{\\"accuracy\\": $n}" > metrics.json; exit 1"""
    job = jobs.wait(client.jobs.submit({"command": command, "resumable": True}))
    before = jobs.wait(client.jobs.evaluate(job.id, command=SCORE))
    client.jobs.publish(job.id, name)
    assert accuracies(client, name) == {job.id: 1, before.id: 1}
    jobs.wait(client.jobs.resume(job.id))
    after = jobs.wait(client.jobs.evaluate(job.id, command=SCORE))
    client.jobs.publish(job.id, name)
    assert accuracies(client, f"{name}@1") == {before.id: 1}
    assert accuracies(client, f"{name}@2") == {job.id: 2, after.id: 2}
