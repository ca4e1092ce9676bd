# shellcheck shell=bash
# The back end for Linux machines where Docker runs: kind, with gVisor mounted into its node.

readonly kind_name=sandlot node_container=sandlot-control-plane

kind() { "$("$root/scripts/setup/program" kind)" "$@" --name $kind_name; }

inspect_node() { docker container inspect --format "$1" $node_container; }
node_address() { inspect_node '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}'; }
node_runs() { [[ $(inspect_node '{{.State.Running}}' 2>/dev/null) == true ]]; }

# Only the node's network is entered, so that this machine's programs and files are at hand on both back ends.
on_node() { exec_in_network tc-node "$@"; }

prepare_machine() {
  local name path
  type curl ip jq >/dev/null 2>&1 || apt_install ca-certificates curl iproute2 jq
  mkdir -p "$TOOLS/bin"
  for name in helm kubectl; do
    path=$("$root/scripts/setup/program" $name)
    [[ $path == "$TOOLS/bin/$name" ]] || ln -sf "$path" "$TOOLS/bin"
  done
}

add_world_names() {
  local zone=$'\nallowed.test other.test {\n  hosts {\n    203.0.113.10 allowed.test\n    203.0.113.11 other.test\n  }\n}\n'
  kubectl --namespace kube-system get configmap coredns --output json |
    jq --arg zone "$zone" '.data.Corefile += $zone' | kubectl replace -f -
  kubectl --namespace kube-system rollout restart deployment/coredns
  kubectl --namespace kube-system rollout status deployment/coredns --timeout 180s
}

start_node() {
  local runsc
  runsc=$("$root/scripts/setup/program" runsc)
  sed "s|@GVISOR@|${runsc%/*}|; s|@HERE@|$parts/kind|" "$parts/kind/cluster.yaml" >"$STATE/kind.yaml"
  kind create cluster --config "$STATE/kind.yaml"
  kubectl wait nodes --all --for condition=Ready --timeout 180s
  as_root ip netns attach tc-node "$(inspect_node '{{.State.Pid}}')"
  make_world
  add_world_names
}

stop_node() {
  if inspect_node '{{.Id}}' >/dev/null 2>&1; then kind delete cluster; fi
}

# kind has a default StorageClass, so the chart makes its own claim.
snapshot_claim() { :; }

apiserver_is_down() { ! kubectl get --raw /readyz --request-timeout 2s; }

# The kubelet runs the API server for as long as its manifest is in place.
stop_apiserver_for() {
  docker exec $node_container mv /etc/kubernetes/manifests/kube-apiserver.yaml /etc/kubernetes/
  docker exec $node_container sh -c 'crictl ps --quiet --name kube-apiserver | xargs -r crictl stop --timeout 0' >&2 || true
  retry apiserver_is_down
  sleep "$1"
  docker exec $node_container mv /etc/kubernetes/kube-apiserver.yaml /etc/kubernetes/manifests/
}

# An attestation holds the time of the build, which would give an unchanged image a new ID.
build_image() { DOCKER_BUILDKIT=1 BUILDX_NO_DEFAULT_ATTESTATIONS=1 docker build "$@"; }

load_image() {
  docker tag "$1" "$2"
  kind load docker-image "$2"
}
