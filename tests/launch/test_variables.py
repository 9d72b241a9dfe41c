"""References to other variables in a job's `env`."""

import pytest

from trainshed_launch.variables import expanded
from trainshed_proto.errors import BadInputError

PLATFORM = {"PATH": "/bin", "HOME": "/home/me"}


@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        ("PATH", "/x:$PATH", "/x:/bin"),
        ("PATH", "${PATH}:$HOME/bin:$TOOLS/bin", "/bin:/home/me/bin:/home/me/tools/bin"),
        ("LD_LIBRARY_PATH", "/x:$LD_LIBRARY_PATH", "/x"),
        ("LD_LIBRARY_PATH", "/x${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}}", "/x"),
        ("PATH", "/x${PATH:+:$PATH}", "/x:/bin"),
        ("CFLAGS", "-O2 $CFLAGS", "-O2 "),
        ("CACHE", "${SCRATCH:-$HOME}/cache", "/home/me/cache"),
        ("LOOP", "$BACK", "$LOOP"),
    ],
)
def test_a_reference_is_filled_in(name, written, expected):
    env = {name: written, "TOOLS": "$HOME/tools", "BACK": "$LOOP"}
    assert expanded(env, PLATFORM)[name] == expected


@pytest.mark.parametrize(
    "value", ["pa$$word", "pa$HOME", "$HOME!x", "$2b$12$abc", "$UNKNOWN/x", "${model.size}", "$(id)", "^a$", "a::b"]
)
def test_other_text_with_a_dollar_stays_as_typed(value):
    assert expanded({"MY_PATH": value}, PLATFORM) == {"MY_PATH": value}


@pytest.mark.parametrize("references", [1, 10])
def test_references_cannot_multiply_without_end(references):
    env = {f"V{number}": f"$V{number + 1} " * references for number in range(40 if references > 1 else 400)}
    with pytest.raises(BadInputError, match="too many other variables"):
        expanded(env, PLATFORM)
