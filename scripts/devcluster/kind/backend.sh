# shellcheck shell=bash
# The back end for Linux machines where Docker runs: kind, with gVisor mounted into its node.

# pytest-kind's own default is from before kind's network plugin enforced NetworkPolicy.
export KIND_VERSION=${KIND_VERSION:-v0.30.0}
readonly kind_name=sandlot node_container=sandlot-control-plane
readonly gvisor_release=${GVISOR_RELEASE:-20250820}
readonly gvisor=$TOOLS/gvisor-$gvisor_release

# pytest-kind keeps its download of kind under the current folder.
manage() (cd "$TOOLS" && "$root/.venv/bin/python" "$parts/kind/manage.py" $kind_name "$@")

inspect_node() { docker container inspect --format "$1" $node_container; }
node_address() { inspect_node '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}'; }
node_runs() { [[ $(inspect_node '{{.State.Running}}' 2>/dev/null) == true ]]; }

# Only the node's network is entered, so that this machine's programs and files are at hand on both back ends.
on_node() { exec_in_network tc-node "$@"; }

fetch_gvisor() (
  mkdir -p "$gvisor"
  cd "$gvisor" || exit
  cp "$parts/kind/runsc.toml" .
  for program in runsc containerd-shim-runsc-v1; do
    [[ -x $program ]] && continue
    curl --fail --silent --show-error --location --remote-name-all \
      "https://storage.googleapis.com/gvisor/releases/release/$gvisor_release/$(uname -m)/$program"{,.sha512}
    sha512sum --check --quiet $program.sha512
    chmod 755 $program
  done
)

prepare_machine() {
  type curl ip jq >/dev/null 2>&1 || apt_install ca-certificates curl iproute2 jq
  "$root/scripts/setup/venv" dev
  "$root/scripts/setup/program" helm >/dev/null
  "$root/scripts/setup/program" kubectl >/dev/null
  fetch_gvisor
}

add_world_names() {
  local zone=$'\nallowed.test other.test {\n  hosts {\n    203.0.113.10 allowed.test\n    203.0.113.11 other.test\n  }\n}\n'
  kubectl --namespace kube-system get configmap coredns --output json |
    jq --arg zone "$zone" '.data.Corefile += $zone' | kubectl replace -f -
  kubectl --namespace kube-system rollout restart deployment/coredns
  kubectl --namespace kube-system rollout status deployment/coredns --timeout 180s
}

start_node() {
  sed "s|@GVISOR@|$gvisor|" "$parts/kind/cluster.yaml" >"$STATE/kind.yaml"
  manage create "$STATE/kind.yaml"
  kubectl wait nodes --all --for condition=Ready --timeout 180s
  as_root ip netns attach tc-node "$(inspect_node '{{.State.Pid}}')"
  make_world
  add_world_names
}

stop_node() {
  if inspect_node '{{.Id}}' >/dev/null 2>&1; then manage delete; fi
}

# kind has a default StorageClass, so the chart makes its own claim.
snapshot_claim() { :; }

apiserver_is_away() { ! kubectl get --raw /readyz --request-timeout 2s; }

# The kubelet runs the API server for as long as its manifest is in place.
stop_apiserver_for() {
  docker exec $node_container mv /etc/kubernetes/manifests/kube-apiserver.yaml /etc/kubernetes/
  docker exec $node_container sh -c 'crictl ps --quiet --name kube-apiserver | xargs -r crictl stop --timeout 0' >&2 || true
  retry apiserver_is_away
  sleep "$1"
  docker exec $node_container mv /etc/kubernetes/kube-apiserver.yaml /etc/kubernetes/manifests/
}

# An attestation holds the time of the build, which would give an unchanged image a new ID.
build_image() { DOCKER_BUILDKIT=1 BUILDX_NO_DEFAULT_ATTESTATIONS=1 docker build "$@"; }

load_image() {
  docker tag "$1" "$2"
  manage load "$2"
}
