"""The values of `--sweep`."""

import pytest
import typer

from trainshed.cli.sweeps import parse_grid, parse_variables


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ("1e-3, 1e-4", ["1e-3", "1e-4"]),
        ("[8,8],[16,16]", ["[8,8]", "[16,16]"]),
        ('(0.9,0.99),{"a":[1,2],"b":"]"}', ["(0.9,0.99)", '{"a":[1,2],"b":"]"}']),
        ("'0,1',\"2,3\",''", ["0,1", "2,3", ""]),
        ("it's,that's", ["it's", "that's"]),
    ],
)
def test_values_part_at_commas_outside_brackets_and_quotes(written, values):
    assert parse_grid([f"x={written}"]) == {"x": values}


def test_a_variable_is_told_from_a_hyperparameter():
    written = ["env.SEED=1,2", "hyperparameters.env.name=a", "env.SEED=3"]
    assert (parse_grid(written), parse_variables(written)) == ({"env.name": ["a"]}, {"SEED": ["1", "2", "3"]})


@pytest.mark.parametrize("written", ["x", "=1", "x=1,,2", "x=[1,2", "resources.cpu=1,2", "secret_env.A=1,2"])
def test_what_cannot_be_swept_is_refused(written):
    with pytest.raises(typer.BadParameter):
        parse_grid([written])
