import pytest

from tests.caps import run_capped
from trainshed_proto.errors import BadInputError
from trainshed_proto.files import ArtifactPart
from trainshed_proto.paths import path_order
from trainshed_shared.artifacts.manifest import Entry, ManifestBuilder
from trainshed_shared.artifacts.selection import select_parts


class Store(ManifestBuilder):
    def lines(self, key):
        return self.content().splitlines()


def selected(entries, path="", globs=()):
    store = Store()
    for entry in sorted(entries, key=lambda entry: path_order(entry.path)):
        store.add(entry)
    return [entry.path for entry in select_parts(store, [ArtifactPart(artifact=store.describe(""), path=path)], globs)]


def link(path, target):
    return Entry(path, "link", target=target)


def links_that_multiply():
    chain = [link(f"d{depth}/{number}", f"../d{depth + 1}") for depth in range(7) for number in range(9)]
    for end in (Entry("d7/w.pt"), link("d7/nothing", "absent")):
        with pytest.raises(BadInputError, match="add more than 100,000 files"):
            selected([*chain, end])
    assert len(selected([*chain, Entry("d7/w.pt")], "d5")) == 81

    folders = [Entry(f"step-{number}/w.pt") for number in range(10_000)]
    assert len(selected([*folders, *(link(f"to-{number}", f"step-{number}") for number in range(10_000))])) == 20_000
    with pytest.raises(BadInputError, match="give at most 166 paths or globs"):
        selected([Entry(str(number)) for number in range(30_000)], globs=["*"] * 200)


def test_links_are_limited_by_what_they_become():
    run_capped(links_that_multiply)


def test_a_link_to_a_folder_takes_none_of_its_namesakes():
    entries = [Entry("a/w.pt"), Entry("a.pt"), Entry("a-1/w.pt"), Entry("a0/w.pt"), link("latest", "a")]
    assert selected(entries, "latest") == ["latest/w.pt"]


def test_links_make_no_path_or_size_past_the_limits():
    deep = "/".join(["x" * 200] * 3)
    with pytest.raises(BadInputError, match="longer than 1,024 bytes"):
        selected([Entry(f"a/{deep}"), link(deep, "../../a")])
    with pytest.raises(BadInputError, match="weights at most 1"):
        selected([Entry("w.pt", size=2**39), link("a", "w.pt"), link("b", "w.pt")])
