# shellcheck shell=bash
# "world", a network namespace that stands in for the internet. Its only link is to the node.
#
#   node 10.201.0.2 -- 10.201.0.1 world (allowed.test 203.0.113.10, other.test 203.0.113.11)

readonly pod_cidr=10.244.0.0/22

# The node's network namespace must already have the name tc-node.
make_world() {
  as_root ip netns add tc-world
  as_root ip -n tc-node -batch - <<END
link add world0 type veth peer node0 netns tc-world
addr add 10.201.0.2/30 dev world0
link set world0 up
route add 203.0.113.0/24 via 10.201.0.1
END
  as_root ip -n tc-world -batch - <<END
link set lo up
addr add 10.201.0.1/30 dev node0
link set node0 up
addr add 203.0.113.10/32 dev lo
addr add 203.0.113.11/32 dev lo
route add $pod_cidr via 10.201.0.2
END
}

remove_network() {
  local name
  for name in tc-node tc-world; do
    [[ ! -e /run/netns/$name ]] || as_root ip netns del $name
  done
}

# Replace this shell with a command in a network namespace, so that a signal to the caller's child reaches it.
exec_in_network() {
  ((EUID != 0)) || exec nsenter --net="/run/netns/$1" "${@:2}"
  exec sudo --preserve-env nsenter --net="/run/netns/$1" env PATH="$PATH" "${@:2}"
}

on_world() { exec_in_network tc-world "$@"; }
