# Shared by the scripts: the checkout's folders, and installing what a machine lacks.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
tools=$target/tools
export PATH="$tools/bin:$tools/venv/bin:$PATH"

step() { printf '\n== %s\n' "$*" >&2; }

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

# need_packages PACKAGE=PROOF…  installs each Debian package whose proof, a command or a path, is missing.
need_packages() {
    local pair proof missing=() as_root=()
    for pair in "$@"; do
        proof=${pair#*=}
        [[ -e $proof ]] || command -v "$proof" >/dev/null || missing+=("${pair%%=*}")
    done
    ((${#missing[@]})) || return 0
    command -v apt-get >/dev/null || die "install these first (their Debian names): ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    step "installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_cargo() {
    command -v cargo >/dev/null || die "Rust 1.88 or later is needed: see https://rustup.rs"
}

# need_python_tools LIST  installs ci/LIST.txt in a private environment.
need_python_tools() {
    local list=$1.txt
    cmp -s "$root/ci/$list" "$tools/venv/$list" && return 0
    if [[ ! -x $tools/venv/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv=/nonexistent
        python3 -m venv --clear "$tools/venv"
    fi
    step "installing ci/$list"
    "$tools/venv/bin/pip" install --quiet --requirement "$root/ci/$list"
    cp "$root/ci/$list" "$tools/venv/"
}

# Builds the wheel in target/wheels, and installs it beside the Python tools.
use_fresh_wheel() {
    need_cargo
    need_python_tools requirements
    rm -f "$target"/wheels/*.whl
    maturin build --quiet --release --locked --manifest-path "$root/python/Cargo.toml" --out "$target/wheels" >&2
    "$tools/venv/bin/pip" install --quiet --force-reinstall --no-deps "$target"/wheels/*.whl
}

# Installs the product in the build folder, and points compilers and the shell at it.
use_fresh_install() {
    prefix=$target/prefix
    "$root/ci/install" "$prefix" >&2
    export PATH="$prefix/bin:$PATH" PKG_CONFIG_PATH="$prefix/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
}

# compile OUTPUT ARGUMENT…  builds a C program against the installed library.
compile() {
    local flags
    read -ra flags <<<"$(pkg-config --cflags --libs ppamltracer)"
    "${CC:-cc}" -O2 -g -Wall -Wextra -Werror -pthread -o "$@" "${flags[@]}" -lm
}

need_mpi() { need_packages openmpi-bin=mpirun libopenmpi-dev=/usr/lib/"$(uname -m)"-linux-gnu/openmpi/include/mpi.h; }

need_libotf() {
    need_packages otf-trace=otfprofile libopen-trace-format-dev=/usr/include/open-trace-format/otf.h
}

# Sets FREE_THREADED_PYTHON, unless it is set, to an interpreter from conda-forge.
need_free_threaded_python() {
    export FREE_THREADED_PYTHON=${FREE_THREADED_PYTHON:-$tools/free-threaded/bin/python}
    [[ -x $FREE_THREADED_PYTHON ]] && return 0
    command -v micromamba >/dev/null || die "install micromamba, or set FREE_THREADED_PYTHON to a python3.14t"
    micromamba create --yes --quiet --prefix "$tools/free-threaded" --channel conda-forge 'python-freethreading=3.14' pip
}
