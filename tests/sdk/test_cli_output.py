import json
import re

from hypothesis import given
from hypothesis import strategies as st

from trainshed.cli.output import plain, print_json, say, show_fields, show_result, show_table

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
NOISY = "[red]训练[/red]\x1b[2J\x1b]0;title\x07\x9b1A\r\x1b[31m"
TEXTS = st.text("\x1b[]0;?mJ\x07\x9b\r\n\ba")


@given(TEXTS)
def test_no_terminal_command_survives(text):
    assert not CONTROL.search(plain(text))
    assert not CONTROL.search(re.sub(r"\x1b\[[0-9;]*m", "", plain(text, keep_colours=True)))


def test_a_log_keeps_its_colours():
    assert plain("\x1b[31mred\x1b[0m\x1b[2K", keep_colours=True) == "\x1b[31mred\x1b[0m"


def test_users_text_is_neither_markup_nor_a_command(capsys):
    say(NOISY)
    show_result(None, False, NOISY)
    show_fields({"Name": NOISY})
    show_table([NOISY], False, {"NAME": str}, "")
    printed = "".join(capsys.readouterr())
    assert printed.count("[red]训练[/red]") == 4
    assert not CONTROL.search(printed)


def test_json_is_exact_and_harmless(capsys):
    print_json({"name": NOISY})
    printed = capsys.readouterr().out
    assert json.loads(printed) == {"name": NOISY}
    assert not CONTROL.search(printed)


def test_columns_line_up_under_wide_characters(capsys):
    show_table(["训练", "a\nb"], False, {"NAME": str, "N": len}, "")
    assert capsys.readouterr().out == "NAME  N\n训练  2\na b   3\n"


def test_an_empty_table_leaves_a_pipe_empty(capsys):
    show_table([], False, {"NAME": str}, "There are no jobs.")
    assert capsys.readouterr() == ("", "There are no jobs.\n")
