#!/bin/sh
# Finish a root that has the browser's Debian and Python packages. Usage: configure.sh ROOT
set -eu
here=$(dirname "$(realpath "$0")")
cd "$1"

program() {
  printf '#!/bin/sh\n%s\nexec %s "$@"\n' "${3:-}" "$2" >"usr/local/bin/$1"
  chmod 755 "usr/local/bin/$1"
}

driver=$(echo usr/local/lib/python3*/dist-packages/playwright/driver)
ln -s "/$driver/node" usr/local/bin/node
# Only Debian's own Node looks for npm's libraries where Debian puts them.
ln -s nodejs usr/share/node_modules
program chromium "/usr/bin/python3 -IS /opt/sandlot/sandlot_guest/browser/chromium.py"
program sandlot-browser-mcp "/usr/local/bin/node /$driver/package/cli.js mcp \
--cdp-endpoint=http://127.0.0.1:9222 --cdp-timeout=90000 --timeout-action=15000 \
--allow-unrestricted-file-access --output-dir=/workspace/.playwright-mcp" \
  "curl -so /dev/null --noproxy '*' --retry 60 --retry-delay 1 --retry-connrefused http://127.0.0.1:9222/json/version"
install -D -m 644 "$here/policies.json" etc/chromium/policies/managed/sandlot.json
# The guest writes that file in a sandbox with credentials.
ln -s /dev/shm/sandlot-chromium.json etc/chromium/policies/managed/authority.json
# They add Debian's start page, bookmarks and search engine.
rm -f etc/chromium/master_preferences etc/chromium/initial_preferences
