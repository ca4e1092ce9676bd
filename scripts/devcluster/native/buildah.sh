# shellcheck shell=bash
# Images without Docker or a registry: buildah makes them, and containerd imports them.

readonly base_image=localhost/sandlot/base:bookworm

# Usage: image_from_files NAME ENTRYPOINT_JSON FILE...
image_from_files() {
  local container
  container=$(buildah from scratch)
  buildah add --quiet "$container" "${@:3}" /
  buildah config --entrypoint "$2" "$container"
  buildah commit --quiet --rm "$container" "$1" >/dev/null
}

# A stand-in for debian:bookworm-slim. It stays in buildah's storage, so it is made once per machine.
make_base_image() {
  buildah inspect --type image $base_image >/dev/null 2>&1 && return
  echo "Making the base image"
  local work mirror
  work=$(mktemp -d)
  mirror=$(debian_mirror)
  # Builds reach the mirror the way this machine does.
  apt-config dump | sed -nE '/^Acquire::(Check-|https?::Proxy)/p' >"$work/apt.conf"
  mmdebstrap --quiet --variant=minbase --aptopt="$work/apt.conf" --aptopt='Acquire::Languages "none"' \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' \
    bookworm "$work/root.tar" "deb $mirror bookworm main"
  image_from_files $base_image '[]' "$work/root.tar"
  rm -r "$work"
}

build_image() { buildah bud --isolation chroot --layers --build-arg BASE=$base_image "$@"; }

node_ctr() { in_node ctr --namespace k8s.io "$@"; }

# Usage: load_image IMAGE NAME_ON_NODE
# The layout is kept between calls, and only blobs that the node lacks are sent, so a small change loads quickly.
load_image() {
  [[ $(node_ctr images list --quiet "name==$2") ]] && return
  local layout=$STATE/images/${1//[\/:]/-} manifest
  mkdir -p "$layout"
  rm -f "$layout/index.json"
  buildah push --quiet --disable-compression "$1" "oci:$layout:$2"
  manifest=$(jq -r '.manifests[0].digest' "$layout/index.json")
  {
    printf '%s\n' oci-layout index.json "$manifest"
    comm -23 <(jq -r '.config.digest, .layers[].digest' "$layout/blobs/${manifest/://}" | sort -u) \
      <(node_ctr content list --quiet | sort)
  } | sed 's|^sha256:|blobs/sha256/|' | tar -C "$layout" -c --files-from - | node_ctr images import - >/dev/null
}
