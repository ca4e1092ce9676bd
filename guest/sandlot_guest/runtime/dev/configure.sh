#!/bin/sh
# Finish a root that has the dev template's Debian and conda packages. Usage: configure.sh ROOT
set -eu
cd "$1"

# In a local root no package's install script has run, so these are missing.
for link in cc:gcc c++:g++ c89:c89-gcc c99:c99-gcc nc:nc.openbsd; do
  ln -sf "${link#*:}" "usr/bin/${link%:*}"
done
# The folder's other programs come with Node's libraries, and would hide Debian's.
for name in node npm npx corepack; do
  ln -s "/opt/node/bin/$name" usr/local/bin/
done
