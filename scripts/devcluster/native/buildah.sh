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

node_ctr() { CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=true in_node ctr --namespace k8s.io "$@"; }

# Usage: load_image IMAGE NAME_ON_NODE
# Only blobs that the node lacks are sent, so a small change loads quickly. buildah's own OCI layout would compress
# every layer each time, so the layout is put together from its plain `dir` format.
load_image() {
  [[ $(node_ctr images list --quiet "name==$2") ]] && return
  local layout blobs manifest
  layout=$(mktemp -d -p "$STATE")
  blobs=$layout/blobs/sha256
  mkdir "$layout/blobs"
  buildah push --quiet --disable-compression --format oci "$1" "dir:$blobs"
  manifest=$(sha256sum <"$blobs/manifest.json" | cut -d' ' -f1)
  echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
  jq -n --arg name "$2" --arg digest "sha256:$manifest" --argjson size "$(wc -c <"$blobs/manifest.json")" \
    '{schemaVersion: 2, manifests: [{mediaType: "application/vnd.oci.image.manifest.v1+json", $digest, $size,
      annotations: {"io.containerd.image.name": $name}}]}' >"$layout/index.json"
  node_ctr content list --quiet | sed "s|^sha256:|$blobs/|" | xargs -d '\n' rm -f "$blobs/version"
  mv "$blobs/manifest.json" "$blobs/$manifest"
  tar -C "$layout" -c oci-layout index.json blobs | node_ctr images import --local - >/dev/null
  rm -r "$layout"
}
