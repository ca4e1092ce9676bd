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

# Usage: publish_image NAME BUILD_OPTION...
# The tag comes from the image's ID, so pods are replaced exactly when the image has changed.
publish_image() {
  local name=$1 repository=localhost/sandlot/$1 tag
  build_image "${@:2}" --tag "$repository:dev" --iidfile "$STATE/$name.id" \
    --secret "id=pip-conf,src=$STATE/pip.conf" --secret "id=index-ca,src=$STATE/index-ca" .
  tag=dev-$(sed 's/^sha256://' "$STATE/$name.id" | cut -c1-12)
  load_image "$repository:dev" "$repository:$tag"
  echo "$tag" >"$STATE/$name.tag"
}

publish_control-plane() { publish_image control-plane --file images/control-plane/Dockerfile; }

# One after the other, so that the second finds the layers that they share.
publish_sandbox() {
  publish_image python --file images/sandbox/Dockerfile --target python
  publish_image browser --file images/sandbox/Dockerfile --target browser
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
