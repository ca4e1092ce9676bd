# shellcheck shell=bash
# TOOLS, the folder of downloaded programs, and how programs from conda-forge get there.

if ((EUID == 0)); then
  export TOOLS=${TOOLS:-/var/cache/test-cluster}
else
  export TOOLS=${TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/sandlot/test-cluster}
fi
export PATH=$TOOLS/bin:$PATH

# Usage: conda_install FOLDER PACKAGE...
conda_install() {
  command -v micromamba >/dev/null || die \
    "micromamba is not on PATH, and it is needed to fetch these from conda-forge: ${*:2}" \
    "It is one static program: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  echo "Fetching ${*:2}" >&2
  rm -rf "$1"
  micromamba create -y -q -p "$1" --override-channels -c conda-forge "${@:2}" >&2 </dev/null
}
