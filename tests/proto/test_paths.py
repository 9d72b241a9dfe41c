import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainshed_proto.paths import check_path, decode_name, is_within, link_destination, path_order


@pytest.mark.parametrize("path", ["a", "a/b.txt", "..a/b..", "数据/猫 1.jpg", "a" * 255], ids=len)
def test_usable_paths(path):
    assert check_path(path) == path


@pytest.mark.parametrize(
    "path", ["", ".", "/a", "..", "a/../b", "a//b", "a/", "./a", "a\0", "\udc80", "训" * 86, "a/" * 600 + "a"], ids=len
)
def test_unusable_paths(path):
    with pytest.raises(ValueError, match=r"outside|not a usable|too long"):
        check_path(path)


@pytest.mark.parametrize(
    ("path", "target", "destination"),
    [
        ("a/link", "b", "a/b"),
        ("a/link", "./../b/", "b"),
        ("a/link", "..", "."),
        ("link", "..", None),
        ("a/link", "../../a", None),
        ("a/link", "other/../b", None),
        ("link", "/a", None),
        ("link", "", None),
    ],
)
def test_where_a_link_leads(path, target, destination):
    assert link_destination(path, target) == destination


@pytest.mark.parametrize(
    ("name", "encoding"), [("数据/猫.txt", "utf-8"), ("数据/猫.txt", "gbk"), ("café", "utf-8"), ("Müller", "latin-1")]
)
def test_names_without_a_declared_encoding(name, encoding):
    assert decode_name(name.encode(encoding)) == name


@given(st.lists(st.lists(st.text("a-. 训", min_size=1, max_size=2), min_size=1, max_size=3)))
def test_a_folders_contents_follow_its_name(paths):
    assert sorted(map("/".join, paths), key=path_order) == list(map("/".join, sorted(paths)))


def test_within_means_whole_names():
    assert [is_within("ab/c", folder) for folder in ("", "ab", "ab/c", "a")] == [True, True, True, False]
