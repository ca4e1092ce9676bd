# shellcheck shell=bash
# TOOLS, the folder of the programs that the tests need, and how they get there from conda-forge and Go's modules.

if ((EUID == 0)); then
  export TOOLS=${TOOLS:-/var/cache/test-cluster}
else
  export TOOLS=${TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/sandlot/test-cluster}
fi
export PATH=$TOOLS/bin:$PATH
setup=$(dirname "$(realpath "${BASH_SOURCE[0]}")")

# Usage: made_once NAME COMMAND...
# The command is given $TOOLS/NAME to fill, as its first argument. A version belongs in the name, so that a new one is
# fetched.
made_once() (
  local folder=$TOOLS/$1
  [[ ! -e $folder/complete ]] || exit 0
  mkdir -p "$TOOLS/bin"
  exec 6>"$folder.lock"
  flock 6
  [[ ! -e $folder/complete ]] || exit 0
  echo "Fetching $1" >&2
  rm -rf "$folder"
  mkdir "$folder"
  "$2" "$folder" "${@:3}" >&2 </dev/null
  touch "$folder/complete"
)

# Usage: conda_install FOLDER PACKAGE...
conda_install() {
  "$setup/venv" dev
  "$setup/../../.venv/bin/python" "$setup/../../guest/sandlot_guest/runtime/conda_install.py" "$1" "$@"
}

# Usage: go_install FOLDER ARGUMENT...
go_install() {
  pinned_go "$1" install "${@:2}"
}

# Any Go from 1.21 fetches this one by itself, as a module.
pinned_go() {
  local go=go
  if ! go env GOTOOLCHAIN 2>/dev/null | grep -q .; then
    made_once go conda_install go-nocgo
    go=$TOOLS/go/bin/go
  fi
  GOTOOLCHAIN=go1.27.3 CGO_ENABLED=0 GOBIN=$1 "$go" "${@:2}"
}
