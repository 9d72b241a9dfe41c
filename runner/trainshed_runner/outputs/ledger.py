"""The saves of one replica that the scheduler may still choose or use, and the objects that they need. Pure."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from trainshed_proto.launch import Save

_OFFERED_GENERATIONS = 4  # its peers may be a few behind


@dataclass
class _Entry:
    save: Save
    objects: set[str]
    withdrawn_in: float = math.inf  # the sequence of the first report that does not offer it


class Ledger:
    def __init__(self, saves: Sequence[Save]) -> None:
        self._entries = [_Entry(save, set()) for save in saves]
        self._acknowledged: tuple[int, Collection[int]] = (0, ())

    @property
    def last(self) -> Save:
        return self._entries[-1].save

    @property
    def offer(self) -> list[Save]:
        """The last save of each recent generation, and the last that was ordered, whose peers may be awaited."""
        saves = [entry.save for entry in self._entries if entry.withdrawn_in == math.inf]
        latest = list({save.generation: save.number for save in saves}.values())[-_OFFERED_GENERATIONS:]
        ordered = [save.number for save in saves if save.order][-1:]
        return [save for save in saves if save.number in latest + ordered]

    def add(self, save: Save, objects: set[str]) -> None:
        # The scheduler may know of later saves than the journal that this ledger was read from.
        number = max([self.last.number, *self._acknowledged[1]]) + 1
        self._entries.append(_Entry(save.model_copy(update={"number": number}), objects))

    def note_change(self, facts: Save) -> None:
        """Of when the replica moved on from that generation."""
        for entry in self._entries:
            if entry.save.generation == facts.generation:
                entry.save = entry.save.model_copy(update=facts.model_dump(include={"changed_at", "next_rank"}))

    def note_report(self, sequence: int) -> None:
        offered = {save.number for save in self.offer}
        for entry in self._entries:
            if entry.save.number not in offered:
                entry.withdrawn_in = min(entry.withdrawn_in, sequence)

    def acknowledge(self, sequence: int, kept: Collection[int]) -> None:
        """The scheduler has recorded that report, and uses the saves of these numbers."""
        if sequence >= self._acknowledged[0]:
            self._acknowledged = (sequence, kept)

    def needed_objects(self) -> set[str]:
        sequence, kept = self._acknowledged
        self._entries = [each for each in self._entries if each.withdrawn_in > sequence or each.save.number in kept]
        return set().union(*(entry.objects for entry in self._entries))
