#!/bin/sh
# Installs the checkout into .venv, with the extras given as the argument.
set -eu

supported() { "$1" -c 'import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))' 2>/dev/null; }

# Distributions optimise their Python. One that was compiled here, as by pyenv, is usually slower.
# Jobs get it too, and may compile extensions.
preferred() {
    "$1" -c 'import ensurepip, os, sys, sysconfig
assert sys.base_prefix == "/usr" or "--enable-optimizations" in sysconfig.get_config_var("CONFIG_ARGS")
assert os.path.exists(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null
}

find_python() {
    for suits in preferred true; do
        for python in ${PYTHON:-python3 python3.12 python3.11 /usr/bin/python3}; do
            supported "$python" && $suits "$python" && echo "$python" && return
        done
    done
    echo "Trainshed needs Python 3.11 or 3.12. Install one, or name it: make PYTHON=/path/to/python3.12" >&2
    exit 1
}

create_venv() {
    python=$(find_python)
    "$python" -m venv --clear .venv >/dev/null 2>&1 && return
    # Debian and Ubuntu ship Python without pip's installer. Their pip package can be fetched without root.
    "$python" -m venv --clear --without-pip .venv
    scratch=$(mktemp -d)
    mkdir -p "$scratch/lists/partial"
    apt="apt-get -qq -o Dir::State::Lists=$scratch/lists -o Dir::Cache=$scratch"
    (cd "$scratch" && { $apt update || true; } && $apt download python3-pip-whl && dpkg -x ./*.deb .) >/dev/null 2>&1 ||
        { echo "$python has no pip. Install your system's python3-venv package." >&2; exit 1; }
    wheel=$(echo "$scratch"/usr/share/python-wheels/pip-*.whl)
    .venv/bin/python "$wheel/pip" install --quiet --no-index "$wheel"
    rm -rf "$scratch"
}

.venv/bin/python -m pip --version >/dev/null 2>&1 || create_venv
echo "Installing Trainshed into .venv, with $(readlink -f .venv/bin/python). The first time takes a few minutes."
.venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
    --constraint constraints.txt --editable ".[$1]"
# On every core, where pip would use one. Some packages hold files for other versions of Python, which fail.
.venv/bin/python -W ignore -m compileall -qq -j 0 -x 'site-packages/.*/tests/' .venv/lib || true
