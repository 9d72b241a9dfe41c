"""How the saves of an attempt's replicas become the job's checkpoints and outputs."""

import asyncio
from datetime import UTC, datetime

from tests.fake_bridge import FAILURE, SUCCESS, World, assignment, running, until
from trainshed_proto.launch import Phase, Save
from trainshed_scheduler.bridge.collector import Collector
from trainshed_scheduler.bridge.replica_link import ReplicaLink
from trainshed_scheduler.state.attempts.verdict import Member


class Attempt(World):
    def __init__(self, replicas=1, *, restored=None, **job):
        super().__init__()
        given = assignment(replicas, checkpoint=restored and self.store.write(**restored), **job)
        self.links = [ReplicaLink(*each, self.cluster, self.records, lambda _: None) for each in given.replicas]
        self.collector = Collector(given, self.links, self.records, self.store)
        for index in range(replicas):
            self.report(index)

    def report(self, index, outcome=None, **changes):
        node = self.nodes[f"n{index}"]
        node.end(outcome, **changes) if outcome else node.advance(Phase.RUNNING, **changes)
        self.links[index].report = node.report
        self.collector.news.set()

    def save(self, index, step, order=None, **files):
        saves, times = self.links[index].report.saves, {"began_at": step, "written_at": step}
        artifact = self.store.write(**files)
        save = Save(number=step, generation=step, step=str(step), rank=1, artifact=artifact, order=order, **times)
        self.report(index, saves=[*saves, save])

    def play(self, scene):
        async def both():
            async with running(self.collector.collect()):
                await scene()

        asyncio.run(both())

    async def heard(self):
        await until(lambda: not self.collector.news.is_set())

    def conclude(self):
        output = asyncio.run(self.collector.conclude([Member.of(link.launch, link.report) for link in self.links]))
        return output and self.store.read(output)

    @property
    def checkpoints(self):
        return list(map(self.store.read, self.records.checkpoints))


def test_each_save_of_a_lone_replica_is_recorded_once_and_the_one_before_stays_on_its_node():
    async def scene():
        for step in (1, 2, 3):
            attempt.save(0, step, model=str(step))
            await attempt.heard()
            attempt.report(0)
            await attempt.heard()

    attempt = Attempt()
    attempt.play(scene)
    assert attempt.checkpoints == [{"model": "1"}, {"model": "2"}, {"model": "3"}]
    assert attempt.links[0].kept_saves == [2, 3]


def test_a_gangs_checkpoint_never_mixes_the_shards_of_two_steps():
    async def scene():
        attempt.save(0, 1, a="1")
        attempt.save(1, 1, b="1")
        attempt.save(0, 2, a="2")
        await until(lambda: attempt.records.checkpoints)
        attempt.report(1)
        await attempt.heard()
        assert attempt.checkpoints == [{"a": "1", "b": "1"}]
        attempt.save(1, 2, b="2")
        await until(lambda: len(attempt.records.checkpoints) > 1)

    attempt = Attempt(2)
    attempt.play(scene)
    assert attempt.checkpoints[1:] == [{"a": "2", "b": "2"}]


def test_a_script_that_asks_for_a_save_is_answered_once_all_replicas_parts_are_recorded():
    async def scene():
        attempt.report(0, saves_asked=1)
        await until(lambda: attempt.history.count("save") == 2)
        [(_, order)] = attempt.nodes["n1"].calls["save"]
        attempt.save(0, 1, order, a="1")
        await attempt.heard()
        attempt.save(1, 1, order, b="1")
        await until(lambda: "answer_saves" in attempt.history)

    attempt = Attempt(2)
    attempt.play(scene)
    assert attempt.history[:4] == ["save", "save", "checkpoint", "answer_saves"]
    assert attempt.checkpoints == [{"a": "1", "b": "1"}]


def test_the_outputs_of_all_replicas_are_merged_and_a_clash_loses_nothing():
    attempt = Attempt(2)
    attempt.report(0, SUCCESS, output=attempt.store.write(a="1", log="first"))
    attempt.report(1, SUCCESS, output=attempt.store.write(b="1", log="second"))
    output = attempt.conclude()
    assert (output["a"], output["b"], output["log"], len(output)) == ("1", "1", "first", 4)
    assert "second" in output.values()
    assert attempt.store.read(attempt.records.output) == output
    assert attempt.records.notices[0].startswith("Several replicas wrote 'log'.")


def test_an_attempt_that_wrote_nothing_leaves_what_it_restored():
    attempt = Attempt(restored={"model": "7"})
    attempt.report(0, FAILURE)
    assert attempt.conclude() == {"model": "7"}
    assert attempt.checkpoints == []


def test_a_gang_that_fails_in_mid_save_keeps_its_last_complete_checkpoint_and_says_so():
    attempt = Attempt(2, resumable=True)
    attempt.save(0, 1, a="1")
    attempt.save(1, 1, b="1")
    attempt.save(0, 2, a="2")
    for index in (0, 1):
        attempt.report(index, FAILURE, ended_at=datetime.fromtimestamp(3, UTC))
    assert attempt.conclude() == {"a": "2", "b": "1"}
    assert attempt.checkpoints == [{"a": "1", "b": "1"}]
    assert attempt.records.notices == [
        "The job ended while it saved. A resume starts without that unfinished checkpoint."
    ]
