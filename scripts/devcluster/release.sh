# shellcheck shell=bash
# Sandlot's Helm release in the development cluster.

in_release() { kubectl --namespace sandlot-system "$@"; }

gateway_url() { echo "http://$(node_address):$(sed -n 's/^ *nodePort: //p' "$parts/values.yaml")"; }

# Print the pods of the current image that have exited and are not ready.
crashed_pods() {
  in_release get pods --selector 'app.kubernetes.io/component in (operator, gateway, proxy, snapshots)' --output json |
    jq -r --arg tag ":$(<"$STATE/control-plane.tag")" '.items[]
      | select(.metadata.deletionTimestamp == null and (.spec.containers[0].image | endswith($tag)))
      | select(any(.status.containerStatuses[]?; .restartCount > 1 and (.ready | not)))
      | .metadata.name'
}

# Unlike `helm --wait`, this gives up as soon as a pod keeps crashing, and shows why.
await_rollout() {
  local deadline=$((SECONDS + 240)) deployment pod
  for deployment in sandlot-operator sandlot-gateway sandlot-proxy sandlot-snapshots; do
    until in_release rollout status "deployment/$deployment" --timeout 3s >/dev/null 2>&1; do
      for pod in $(crashed_pods); do
        in_release logs "$pod" --tail 60 || true
        die "Pod $pod keeps exiting. Its log is above."
      done
      if ((SECONDS > deadline)); then
        in_release get pods,events
        in_release logs "deployment/$deployment" --tail 60 || true
        die "Deployment $deployment did not become ready."
      fi
      sleep 0.2
    done
  done
}

make_certificate() {
  in_release get secret sandlot-tls >/dev/null 2>&1 && return
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=sandlot \
    -addext "subjectAltName=IP:$(node_address)" -keyout "$STATE/gateway.key" -out "$STATE/gateway.crt" 2>/dev/null
  kubectl get namespace sandlot-system >/dev/null 2>&1 || kubectl create namespace sandlot-system >/dev/null
  in_release create secret tls sandlot-tls --cert "$STATE/gateway.crt" --key "$STATE/gateway.key" >/dev/null
}

deploy() {
  local options=() claim
  publish_images
  echo "Installing the chart"
  make_certificate
  claim=$(snapshot_claim)
  options+=(--set-string "snapshots.volume.existingClaim=$claim")
  # Helm 4 otherwise refuses to undo a change that was made with kubectl.
  [[ $(helm version --short) == v3.* ]] || options+=(--force-conflicts)
  helm upgrade --install sandlot charts/sandlot --namespace sandlot-system "${options[@]}" \
    --values "$parts/values.yaml" --set-string "image.tag=$(<"$STATE/control-plane.tag")" \
    --set-string "templates.python.image.tag=$(<"$STATE/python.tag")" \
    --set-string "templates.dev.image.tag=$(<"$STATE/dev.tag")" \
    --set-string "templates.browser.image.tag=$(<"$STATE/browser.tag")" >/dev/null
  await_rollout
  retry ask_gateway /readyz
}

ask_gateway() { curl --silent --show-error --fail --noproxy '*' --max-time 10 --output /dev/null "$(gateway_url)$1" "${@:2}"; }

key_works() { [[ -s $STATE/api-key ]] && ask_gateway /api/v1/sandboxes --oauth2-bearer "$(<"$STATE/api-key")"; }

# The cluster holds only a key's hash, so keep the key here, and make another when the gateway no longer takes it.
api_key() {
  if ! key_works 2>/dev/null; then
    in_release get deployment/sandlot-gateway >/dev/null || die "There is no gateway to give a key. Run: scripts/cluster deploy"
    in_release exec deployment/sandlot-gateway -- sandlot keys create --namespace sandboxes >"$STATE/api-key"
    retry key_works
  fi
  cat "$STATE/api-key"
}
