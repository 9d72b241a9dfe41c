"""Which results count as measured on a version's weights."""

import pytest

from trainshed_scheduler.api.library.weights import holds_all_weights
from trainshed_shared.artifacts.manifest import Entry


def files(text):
    """`a.pt=x` has the content `x`. Without that, a file's content is its path."""
    return [Entry(word.split("=")[0], size=1, checksums=[word.split("=")[-1]]) for word in text.split()]


@pytest.mark.parametrize(
    ("version", "measured", "counts"),
    [
        ("last.pt", "best.pt", False),
        ("last.pt", "best.pt last.pt", False),
        ("last.pt", "last.pt=older", False),
        ("last.pt config.json", "config.json", False),
        ("last.json", "best.json last.json", False),
        ("last.pt", "checkpoint last.pt", False),
        ("last.pt", "", False),
        ("last.pt config.json", "last.pt", True),
        ("best.pt", "best.pt epoch-3.pt=best.pt", True),
        ("runs/best.pt=w", "best.pt=w", True),
        ("last.pt", "last.pt metrics.json train.log sample.png tb/events.out.tfevents.1.host", True),
        ("last.json", "last.json metrics.json", True),
    ],
)
def test_a_result_counts_if_no_other_weights_can_have_given_it(version, measured, counts):
    assert holds_all_weights(files(version), files(measured)) == counts
