"""A line of a native job's command that fails unhandled ends it, and is named."""

import subprocess
import sys
from pathlib import PurePosixPath

import pytest

from trainshed_launch.launch_spec import LaunchSpec
from trainshed_launch.shell import command_line, failed_line

PROGRAMS = {
    "crash": "#!/bin/sh\nexit ${1:-3}",
    "chatter": f"#!{sys.executable} -u\nwhile True: print('x')",
    "lenient.sh": "crash\ncrash | cat\necho sourced\n[ -f absent ] && echo never",
}


@pytest.fixture(params=["/bin/bash", "/bin/sh"])
def shell(request):
    return request.param


@pytest.fixture
def run(tmp_path):
    for name, text in PROGRAMS.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def run(command, shell="/bin/bash", **keys):
        launch_spec = LaunchSpec(command, exit_notes=PurePosixPath(tmp_path), **keys)
        env = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
        done = subprocess.run(command_line(launch_spec, shell), cwd=tmp_path, env=env, capture_output=True, text=True)
        notes = {file.name: file.read_text() for file in tmp_path.iterdir() if file.is_file()}
        reason = failed_line(launch_spec, shell, lambda name: notes.get(name, "")) if done.returncode else ""
        run.errors = done.stderr
        return done.returncode, done.stdout.split(), reason

    return run


@pytest.mark.parametrize(
    ("command", "line", "named"),
    [
        ("crash\necho after", 1, "crash"),
        ("echo 训练 >f; crash; echo after", 1, "crash"),
        ("true\n\n# don't\ncrash", 4, "crash"),
        ("cd . && crash", 1, "crash"),
        ("crash 2>&1 | tee log", 1, "crash 2>&1"),
        ("cd . && crash 2>&1 | tee log && echo after", 1, "crash 2>&1"),
        ("true | crash | cat\necho after >&1", 1, "crash"),
        ("true | cat | cat\ncrash >f\necho after", 2, "crash >f"),
        ("crash | head", 1, "crash"),
        ("crash | crash 4", 1, "crash`, `crash 4"),
        ("crash && echo after\necho after", 1, "crash"),
        ("[ -d . ] && crash\necho after", 1, "crash"),
        ("false || crash\necho after", 1, "crash"),
        ("true || false && crash", 1, "crash"),
        ("for code in 3 0; do\n  crash $code\ndone", 2, "crash $code"),
        ("if true; then crash; echo after; fi", 1, "crash"),
        ("if false; then :; elif false; then :; else crash; echo after; fi", 1, "crash"),
        ("case a in a) crash; echo after;; esac", 1, "crash"),
        ("(cd . ; crash; echo after)\necho after", 1, "crash"),
        ("(exit 3); echo after", 1, "(exit 3)"),
        ("{ crash; echo after; } 2>&1 | tee log", 1, "crash"),
        ("f() { crash; }; f; echo after", 1, "crash"),
        ('f() {\n  crash | cat\n  echo after\n}\nmain() { f; echo after; }\nmain "$@"', 2, "crash"),
        ("crash & A=$!; true & B=$!; wait $A $B; echo after", 1, "crash"),
        ("trap 'kill 0' INT; crash & true & wait; echo after", 1, "crash"),
        ("x=$(crash); echo after", 1, "x=$(crash)"),
        ("crash <<END 2>&1 | tee log\ndon't\nEND\necho after", 1, "crash <<END 2>&1"),
        ("crash \\\n  3\n\\echo after", 1, "crash"),
        ("crash; echo code $?", 1, "crash"),
        ("crash\ntrap 'echo $?' USR1", 1, "crash"),
        ("set -eu\ntrue\ncrash\necho after", 3, "crash"),
        ("set -e\ncrash | tee log\necho after", 2, "crash"),
        ("set -e\nf() { crash; echo after; }\nf\necho after", 2, "crash"),
        ("set +e; crash 4; set -e; crash; echo after", 1, "crash"),
        ("exec crash; echo after", 1, "exec crash"),
        ("crash & true & wait; echo after", 1, "crash"),
        ("crash & wait $!; echo after", 1, "wait $!"),
        ("crash | cat & wait $!", 1, "wait $!"),
    ],
)
def test_an_unhandled_failure_ends_the_command_and_is_named(run, shell, command, line, named):
    assert run(command, shell) == (3, [], f"Line {line} failed: `{named}`.")


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("crash || true; echo a", "a"),
        ("crash && echo never || echo a", "a"),
        ("crash | cat || echo a", "a"),
        ("if crash; then echo never; fi; echo a", "a"),
        ("if crash | cat; then echo never; else echo a; fi", "a"),
        ("if ! crash | cat; then echo a; fi", "a"),
        ("if yes | grep -q y; then echo a; fi", "a"),
        ("for code in 3 0; do crash $code && break; echo a; done", "a"),
        ("crash && { echo never; exit; }\necho a", "a"),
        ("printf a >f; read x <f; echo $x", "a"),
        ("until echo a; do crash; done", "a"),
        ("! true; ! crash; echo a", "a"),
        ("[ -f absent ] && echo never\ncommand -v absent && absent\necho a", "a"),
        ("echo x | grep -q y && echo never\necho a", "a"),
        ("echo x >f; while read x; do [ $x = y ] && echo never; done <f; echo a", "a"),
        ("(crash; echo a) || echo never", "a"),
        ("f() { crash; echo a; }; f || echo never", "a"),
        ("f() { crash; }; x=$(f) || echo a", "a"),
        ("sleep 60 & P=$!; kill $P; wait $P; echo a", "a"),
        ("ls absent >/dev/null 2>&1 && echo never\necho a", "a"),
        (": >log; sleep 0.1 &\ntail -s 0.1 -f log --pid $!", ""),
        ("crash; code=$?; echo $code", "3"),
        ("crash | cat; code=$?; echo $code", "3"),
        ("crash\nif [ $? = 3 ]; then echo a; fi", "a"),
        ("crash\ncase $? in 3) echo a;; esac", "a"),
        ("set +e\ncrash\ncrash | cat\necho a", "a"),
        ("yes | head -1; echo a", "y a"),
        ("chatter | head -1; echo a", "x a"),
        (". ./lenient.sh; echo a", "sourced a"),
        ("crash &\necho a", "a"),
        ("sleep 60 & kill $!; wait; echo a", "a"),
        ("crash & wait $! || echo a; wait", "a"),
        ("trap 'echo a' TERM; crash 143; echo b", "b"),
        ("set -eu; [ -f absent ] && echo never; crash || echo a; crash | cat || echo b", "a b"),
        ("cat <<'END' | cat && echo b\n$a\nEND\necho c", "$a b c"),
        ("for x in a b c; do [ $x = a ] && continue; echo $x; break; done", "b"),
    ],
)
def test_a_handled_or_exempt_failure_does_not(run, shell, command, printed):
    assert run(command, shell) == (0, printed.split(), "")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("set -euo pipefail\ncrash | tee log", (3, [], "Line 2 failed: `crash | tee log`.")),
        ("set -euo pipefail; yes | head -1; chatter | head -1", (0, ["y", "x"], "")),
        ("mkdir a && cd $_ && basename $PWD; set -e; mkdir b; cd $_; basename $PWD", (0, ["a", "b"], "")),
        ("ls absent && echo never\necho after", (2, [], "Line 1 failed: `ls absent`.")),
        ("true\n[ -f absent ] && echo never", (1, [], "Line 2 failed: `[ -f absent ]`.")),
        ("echo crash >t.sh\nsource t.sh", (3, [], "Line 2 failed: `source t.sh`.")),
        ("set +o pipefail; crash | cat; echo a", (0, ["a"], "")),
        ("crash | cat; codes=(${PIPESTATUS[@]}); echo ${codes[@]}", (0, ["3", "0"], "")),
        ("i=0; ((i++)); for ((j=0; j<1; j++)); do echo $i; done", (0, ["1"], "")),
        ("time { crash; echo after; }", (3, [], "Line 1 failed: `crash`.")),
        ("source absent.sh; echo after", (1, [], "Line 1 failed: `source absent.sh`.")),
        ("while read x; do :; done <absent; echo after", (1, [], "Line 1 failed: `while read x; do :; done <absent`.")),
        ("set -e; echo a; exit 4", (4, ["a"], "")),
        ("crash | tee log || exit 4", (4, [], "")),
        ("crash", (3, [], "")),
        ("cat <<END; crash | cat\na\nEND\necho after", (3, ["a"], "")),  # the grammar cannot read this
        (":;" * 14_000 + "cd .;" * 2000 + "crash; echo after", (3, [], "")),
    ],
    ids=lambda value: str(value)[:40],
)
def test_under_bash(run, command, expected):
    assert run(command) == expected


def test_the_shell_still_gives_way_to_the_last_program(run):
    _, (shell, program), _ = run("echo $$ && cd . && sh -c 'echo $$'")
    _, (plain_shell, plain_program), _ = run("set +e; echo $$ && cd . && sh -c 'echo $$'")
    assert (shell == program) == (plain_shell == plain_program)


def test_a_trace_shows_only_the_users_commands(run):
    run("set -x\necho a\necho b")
    assert run.errors == "+ echo a\n+ echo b\n"


def test_the_failed_one_of_several_processes_is_named(run, shell):
    keys = {"processes": [{"CODE": "0"}, {"CODE": "3"}], "launcher": ["env"], "arguments": ["--a=b c"]}
    assert run("crash $CODE | cat\ntrue", shell, **keys) == (3, [], "Line 1 failed: `crash $CODE`.")
