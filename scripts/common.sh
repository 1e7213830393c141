# Sourced by the scripts here: sets up .venv in the checkout, and installs the project into it.
# PYTHON names the interpreter for a new .venv.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

step() { printf '\n== [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*"; }

fail() {
  echo "error: $*" >&2
  exit 1
}

enter_environment() {
  command -v "${CXX:-c++}" >/dev/null || fail "a C++17 compiler is needed, such as Debian's g++"
  if [[ ! -x .venv/bin/pip ]]; then
    local python=${PYTHON:-python3}
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
      fail "Python 3.10 or newer is needed; set PYTHON to one"
    step "Making .venv"
    "$python" -m venv .venv
  fi
  export VIRTUAL_ENV=$PWD/.venv PATH=$PWD/.venv/bin:$PATH
  if command -v ccache >/dev/null; then
    export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD
  fi
}

# Does what `pip install "$1"` does, but keeps the build tools and build/wheel, so that the next
# run compiles only what has changed. Further arguments are CMake definitions.
install_project() {
  step "Installing the build tools"
  pip install --quiet "scikit-build-core>=0.11" cmake ninja
  mkdir -p build
  python -m scikit_build_core.build requires |
    python -c 'import json, sys; print(*json.load(sys.stdin), sep="\n")' >build/requirements.txt
  pip install --quiet --requirement build/requirements.txt
  step "Building and installing mublaslt-mlir; the first time takes a few minutes"
  SKBUILD_BUILD_DIR=build/wheel SKBUILD_CMAKE_DEFINE=$(IFS=';' && echo "${*:2}") \
    pip install --quiet --no-build-isolation "$1"
}
