# shellcheck shell=bash

# Repeat a command until it succeeds, for up to two minutes.
retry() {
  local deadline=$((SECONDS + 120)) output
  until output=$("$@" 2>&1); do
    if ((SECONDS > deadline)); then
      printf '%s\n' "Timed out waiting for: $1 ${2:-}" "$output" "The node's logs are in $STATE/log." >&2
      return 1
    fi
    sleep 0.3
  done
}
