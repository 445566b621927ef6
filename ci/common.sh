# Shared by the scripts: the checkout's folders, and installing what a machine lacks.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
tools=$target/tools
export PATH="$tools/bin:$tools/venv/bin:$PATH"
# The Python tools are installed without bytecode, since most of their modules are never imported. The rest must save theirs.
unset PYTHONDONTWRITEBYTECODE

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
    [[ -n ${is_apt_updated:-} ]] || "${as_root[@]}" apt-get update -qq
    is_apt_updated=1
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
    "$tools/venv/bin/pip" install --quiet --no-compile --requirement "$root/ci/$list"
    cp "$root/ci/$list" "$tools/venv/"
}

# A script that a test runs must not reinstall what other tests are using.
are_packages_fresh() { [[ ${FRESH_PACKAGES:-} == "$target" ]]; }

# From here on, release builds are optimised less and keep their checks, so that the command and the Rust tests share one.
use_quick_profile() {
    export CARGO_PROFILE_RELEASE_{LTO=off,OPT_LEVEL=1,DEBUG_ASSERTIONS=true,OVERFLOW_CHECKS=true}
    export CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0
}

# as_shipped COMMAND…  undoes that. The C libraries need the real profile, as Cargo.toml says, and other projects may use
# the jar and the Node library from where they are built.
as_shipped() (
    unset CARGO_PROFILE_RELEASE_{LTO,OPT_LEVEL,DEBUG_ASSERTIONS,OVERFLOW_CHECKS}
    "$@"
)

# Builds the wheel in target/wheels, and installs it beside the Python tools.
use_fresh_wheel() {
    are_packages_fresh && return 0
    need_cargo
    need_python_tools requirements
    rm -f "$target"/wheels/*.whl
    (cd "$root" && maturin build --quiet --release --locked --manifest-path python/Cargo.toml --out "$target/wheels" >&2)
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

# need_crate NAME VERSION COMMAND [OPTION…]  builds a crate's command among the tools, once.
need_crate() {
    grep -qs "^\"$1 $2 " "$tools/.crates.toml" && return 0
    step "installing $1 $2"
    cargo install --quiet --debug --force --locked --root "$tools" --version "$2" --bin "$3" "${@:4}" "$1"
}

need_mpi() { need_packages openmpi-bin=mpirun libopenmpi-dev=/usr/lib/"$(uname -m)"-linux-gnu/openmpi/include/mpi.h; }

need_libotf() {
    need_packages otf-trace=otfprofile libopen-trace-format-dev=/usr/include/open-trace-format/otf.h
}

# from_conda_forge FOLDER PACKAGE…  installs packages in that folder of the tools, once.
from_conda_forge() {
    grep -qsxF "$*" "$tools/$1/installed.txt" && return 0
    command -v micromamba >/dev/null || die "micromamba is needed to install ${*:2}; see docs/contributing.md"
    step "installing ${*:2}"
    rm -rf "${tools:?}/$1"
    micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge "${@:2}"
    echo "$*" >"$tools/$1/installed.txt"
}

# Switches to a Rust that has the standard library's source, and that library for aarch64 Linux and macOS.
use_second_rust() {
    from_conda_forge rust rust=1.94 rust-src=1.94 rust-std-aarch64-unknown-linux-gnu=1.94 rust-std-aarch64-apple-darwin=1.94
    export PATH="$tools/rust/bin:$PATH" CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc
}

# Sets NEWEST_PYTHON to a Python that has the newest samplers.
need_newest_samplers() {
    from_conda_forge newest-python python=3.13 pip
    export NEWEST_PYTHON=$tools/newest-python/bin/python
    cmp -s "$root/ci/requirements-newest.txt" "$tools/newest-python/requirements.txt" && return 0
    step "installing ci/requirements-newest.txt"
    "$NEWEST_PYTHON" -m pip install --quiet --no-compile --requirement "$root/ci/requirements-newest.txt"
    cp "$root/ci/requirements-newest.txt" "$tools/newest-python/requirements.txt"
}

# Also gives it the fresh wheel.
use_newest_samplers() {
    need_newest_samplers
    "$NEWEST_PYTHON" -m pip install --quiet --force-reinstall --no-deps "$target"/wheels/*.whl
}

# Sets CMDSTAN.
need_cmdstan() {
    from_conda_forge cmdstan cmdstan=2.39
    export CMDSTAN=$tools/cmdstan/bin/cmdstan
    # Its libraries are newer than the system's compiler can link.
    grep -q ^CXX= "$CMDSTAN/make/local" || echo "CXX=$tools/cmdstan/bin/$(uname -m)-conda-linux-gnu-g++" >>"$CMDSTAN/make/local"
}

# Sets RSCRIPT. Its folder stays off the search path, since its compilers and libraries would hide the system's.
need_r() {
    from_conda_forge r r-base=4.4 r-jsonlite r-knitr r-lintr r-posterior r-testthat
    export RSCRIPT=$tools/r/bin/Rscript
}

# Sets RSCRIPT_WITH_STAN to an R that has all of Stan's front ends.
need_r_with_stan() {
    from_conda_forge r-stan r-base=4.4 r-jsonlite r-knitr r-brms r-rstan r-rstanarm r-cmdstanr r-posterior r-bh r-rcppeigen r-reformulas
    export RSCRIPT_WITH_STAN=$tools/r-stan/bin/Rscript
}

# r_tarball FOLDER  makes the R package's source archive there.
r_tarball() { (cd "$1" && "$tools/r/bin/R" CMD build "$root/r" >&2); }

# Sets R_TARBALL, and installs it where R_LIBS leads, with the library and the command of `use_fresh_install`.
use_fresh_r_package() {
    need_r
    export R_LIBS=$target/r/library R_TARBALL
    R_TARBALL=$target/r/ppamltracer_$(version).tar.gz
    mkdir -p "$R_LIBS"
    r_tarball "$target/r"
    PATH=$tools/r/bin:$PATH PPAMLTRACER_PREFIX=$target/prefix R CMD INSTALL "$R_TARBALL" >&2
}

version() { sed -n 's/^version = "\(.*\)"/\1/p' "$root/Cargo.toml"; }

need_node_tools() {
    node -e 'process.exit(+(parseInt(process.versions.node) < 20))' 2>/dev/null || die "Node 20 or later is needed"
    export PATH="$root/ci/node/node_modules/.bin:$PATH"
    cmp -s "$root/ci/node/package.json" "$root/ci/node/node_modules/installed.json" && return 0
    step "installing the Node tools"
    npm install --prefix "$root/ci/node" --silent --no-package-lock --no-audit --no-fund --ignore-scripts
    cp "$root/ci/node/package.json" "$root/ci/node/node_modules/installed.json"
}

need_linters() {
    need_packages shellcheck=shellcheck clang-format=clang-format hlint=hlint python3=python3
    need_python_tools requirements
    need_node_tools
    from_conda_forge actionlint actionlint=1.7
    need_r
}

need_haskell() { need_packages ghc=ghc cabal-install=cabal; }

# Also sets MODERN_JDK, unless it is set, to a JDK with virtual threads.
need_java() {
    local release
    need_packages default-jdk-headless=javac maven=mvn
    for release in /usr/lib/jvm/*/release; do
        if [[ -z ${MODERN_JDK:-} && -x ${release%/*}/bin/javac ]] && grep -qE '^JAVA_VERSION="(2[1-9]|[3-9][0-9])' "$release"; then
            MODERN_JDK=${release%/*}
        fi
    done
    [[ -n ${MODERN_JDK:-} ]] || { from_conda_forge jdk-21 openjdk=21 && MODERN_JDK=$tools/jdk-21/lib/jvm; }
    export MODERN_JDK
}

# Installs the jar in the local Maven repository, and sets JAR. Arguments go to Maven.
use_fresh_jar() {
    need_cargo
    need_java
    as_shipped mvn --batch-mode --quiet --file "$root/java/pom.xml" "$@" install >&2
    JAR=$root/java/target/ppamltracer-$(version).jar
    export JAR
}

# Packs the Node package, sets NPM_TARBALL, and installs it where NODE_PATH leads.
use_fresh_npm_package() {
    are_packages_fresh && return 0
    need_cargo
    mkdir -p "$target/npm"
    NPM_TARBALL=$target/npm/$(cd "$root/node" && as_shipped npm pack --silent --pack-destination "$target/npm")
    rm -rf "$target/npm/node_modules"
    npm install --prefix "$target/npm" --silent --no-save --no-audit --no-fund "$NPM_TARBALL"
    export NPM_TARBALL NODE_PATH=$target/npm/node_modules:$root/ci/node/node_modules
}

# cabal_sdist FOLDER  makes the Haskell package's source distribution there.
cabal_sdist() {
    export CABAL_DIR=$target/haskell/cabal
    mkdir -p "$CABAL_DIR"
    # With no repository configured, cabal works offline.
    : >"$CABAL_DIR/config"
    (cd "$root/haskell" && cabal sdist --verbose=0 --builddir "$target/haskell/build" --output-directory "$1")
}

# Makes the source distribution, sets CABAL_SDIST, and installs it where GHC_ENVIRONMENT leads.
use_fresh_haskell_package() {
    local out=$target/haskell
    need_cargo
    need_haskell
    export CABAL_SDIST
    CABAL_SDIST=$out/ppamltracer-$(version).tar.gz
    unset GHC_ENVIRONMENT
    cabal_sdist "$out"
    if ! cmp -s "$CABAL_SDIST" "$out/installed.tar.gz"; then
        rm -rf "$out"
        cabal_sdist "$out"
        tar -xzf "$CABAL_SDIST" -C "$out"
        (cd "${CABAL_SDIST%.tar.gz}" && as_shipped cabal install --lib --package-env "$out/environment" . >&2)
        cp "$CABAL_SDIST" "$out/installed.tar.gz"
    fi
    export GHC_ENVIRONMENT=$out/environment
}

# Every language's package. Arguments go to Maven.
use_fresh_packages() {
    # It has a build folder of its own, so it need not wait for a build that is under way.
    use_fresh_haskell_package
    use_fresh_wheel
    need_node_tools
    use_fresh_npm_package
    use_fresh_jar "$@"
    use_fresh_install
    use_fresh_r_package
    export FRESH_PACKAGES=$target
}
