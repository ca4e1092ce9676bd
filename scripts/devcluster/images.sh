# shellcheck shell=bash
# Building Sandlot's images and putting them on the node.

# Hand the machine's package index and its CA to the builds as secrets, which stay out of the images.
write_build_secrets() {
  local name value
  {
    echo "[global]"
    for name in index-url trusted-host; do
      value=$(pip_setting $name)
      [[ -z $value ]] || echo "$name = $value"
    done
  } >"$STATE/pip.conf"
  value=$(pip_setting cert)
  cat "${value:-${SSL_CERT_FILE:-/dev/null}}" >"$STATE/index-ca"
}

# Usage: make_image NAME BUILD_OPTION...
make_image() {
  build_image "${@:2}" --tag "localhost/sandlot/$1:dev" --iidfile "$STATE/$1.id" \
    --secret "id=pip-conf,src=$STATE/pip.conf" --secret "id=index-ca,src=$STATE/index-ca" .
}

# The tag comes from the image's ID, so pods are replaced exactly when the image has changed.
put_on_node() {
  local repository=localhost/sandlot/$1 tag
  tag=dev-$(sed 's/^sha256://' "$STATE/$1.id" | cut -c1-12)
  load_image "$repository:dev" "$repository:$tag"
  echo "$tag" >"$STATE/$1.tag"
}

publish_control-plane() {
  make_image control-plane --file images/control-plane/Dockerfile
  put_on_node control-plane
}

# They take turns at each step, so that the later ones find the layers that they share.
publish_sandbox() {
  local name loading=
  for name in python dev browser; do
    make_image $name --file images/sandbox/Dockerfile --target $name --build-arg CONDA_CHANNEL_ALIAS="${CONDA_CHANNEL_ALIAS:-}"
    [[ -z $loading ]] || wait "$loading"
    put_on_node $name &
    loading=$!
  done
  wait "$loading"
}

# Leaves each image's tag in $STATE/NAME.tag.
publish_images() {
  local name failed=()
  local -A builds
  echo "Building the images"
  [[ -e $STATE/index-ca ]] || write_build_secrets
  for name in control-plane sandbox; do
    publish_$name >"$STATE/log/build-$name" 2>&1 &
    builds[$name]=$!
  done
  for name in "${!builds[@]}"; do
    wait "${builds[$name]}" || { tail -n 40 "$STATE/log/build-$name" && failed+=("$name"); }
  done
  ((${#failed[@]} == 0)) || die "Could not build ${failed[*]}. The full logs are in $STATE/log."
}
