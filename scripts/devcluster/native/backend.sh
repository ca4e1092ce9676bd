# shellcheck shell=bash
# The back end for machines without Docker: Kubernetes' own programs, in namespaces of this machine.
#
#   this machine 10.200.0.1 -- 10.200.0.2 node -- world
#
# The node's default route ends at world, which has no other link, so no packet from a pod leaves this machine.

readonly node_ip=10.200.0.2 dns_ip=10.96.0.10 cgroup=test-cluster
source "$parts/native/config.sh"
source "$parts/native/buildah.sh"

node_address() { echo $node_ip; }

# A process ID can be reused, so check what it runs.
node_runs() { [[ -s $STATE/pid ]] && grep -qazxF "$STATE/bin/boot" "/proc/$(<"$STATE/pid")/cmdline" 2>/dev/null; }

on_node() { exec nsenter --target "$(<"$STATE/pid")" --mount --pid --net --uts --wd="$PWD" "$@"; }
in_node() (on_node "$@")

prepare_machine() {
  ((EUID == 0)) || die "Without Docker, the cluster needs root. Start Docker, or run this as root."
  [[ -d /sys/fs/cgroup/cpuset ]] || die "Without Docker, the cluster needs cgroup v1. On this machine, start Docker."
  apt_install buildah busybox-static ca-certificates conntrack curl iproute2 ipset iptables jq mmdebstrap openssl \
    procps python3 runc
  # This may have to update apt's lists, which the two steps below could not both do at once.
  debian_mirror >/dev/null
  "$parts/native/fetch-binaries" &
  local fetching=$!
  make_base_image
  wait $fetching
}

make_network() {
  ip netns add tc-node
  ip -batch - <<END
link add tc-host type veth peer host0 netns tc-node
addr add 10.200.0.1/30 dev tc-host
link set tc-host up
END
  make_world
  ip -n tc-node -batch - <<END
link set lo up
addr add $node_ip/30 dev host0
link set host0 up
route add default via 10.201.0.1
END
}

make_cgroups() {
  local hierarchy key
  for hierarchy in /sys/fs/cgroup/*/; do mkdir -p "$hierarchy$cgroup"; done
  for key in cpus mems; do cat /sys/fs/cgroup/cpuset/cpuset.$key >/sys/fs/cgroup/cpuset/$cgroup/cpuset.$key; done
}

boot_node() (
  cd "$STATE" || exit
  mkdir bin cni
  # The node runs copies, so that it outlives a change to the checkout.
  cp "$parts"/native/{boot,start-shim} "$parts/retry.sh" bin
  write_credentials
  write_runtime_config
  write_kubelet_config
  # The node must not hold on to the caller's stdout or to the lock.
  setsid nsenter --net=/run/netns/tc-node unshare --mount --uts --pid --fork --mount-proc \
    "$STATE/bin/boot" $node_ip "$pod_cidr" </dev/null >log/boot 2>&1 8>&- 9>&- &
  retry pgrep -P $!
  pgrep -P $! >pid
)

start_node() {
  make_network
  make_cgroups
  boot_node
  image_from_files localhost/pause:1 '["/busybox", "sleep", "infinity"]' "$(command -v busybox)"
  image_from_files localhost/dns:1 '["/coredns", "-conf", "/Corefile"]' \
    "$(realpath "$TOOLS/bin/coredns")" "$parts/native/Corefile"
  retry in_node ctr version
  for image in localhost/pause:1 localhost/dns:1; do
    load_image $image $image
    buildah rmi $image >/dev/null
  done
  retry kubectl wait node/node --for condition=Ready
  retry kubectl get --namespace kube-system serviceaccount default
  kubectl apply -f "$parts/native/dns.yaml" >/dev/null
  kubectl wait --namespace kube-system pod/dns --for condition=Ready --timeout 120s >/dev/null
  retry in_node busybox nslookup -type=a kubernetes.default.svc.cluster.local $dns_ip
}

stop_node() {
  local pid
  if node_runs; then
    pid=$(<"$STATE/pid")
    kill -KILL "$pid"
    retry test ! -e "/proc/$pid/ns/pid"
  fi
  ip link del tc-host 2>/dev/null || true
  find /sys/fs/cgroup/*/$cgroup -depth -type d -exec rmdir {} + 2>/dev/null || true
}

# Print the name of a claim for snapshots. Nothing here provisions volumes, so it is bound to a folder.
snapshot_claim() {
  mkdir -p "$STATE/snapshots"
  chown 10001:10001 "$STATE/snapshots"
  # Once its claim has been deleted, a volume is never bound again. Its files stay.
  if [[ $(kubectl get pv snapshots --ignore-not-found --output 'jsonpath={.status.phase}') == Released ]]; then
    kubectl delete pv snapshots >/dev/null
  fi
  sed "s|@FOLDER@|$STATE/snapshots|" "$parts/native/snapshots.yaml" | kubectl apply -f - >/dev/null
  echo snapshots
}

# `boot` starts the API server again after the delay that this file holds.
stop_apiserver_for() {
  echo "$1" >"$STATE/outage"
  in_node kill -KILL "$(<"$STATE/apiserver.pid")"
  sleep "$1"
}
