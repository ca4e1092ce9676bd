# shellcheck shell=bash
# The node's credentials and configuration files. Each function writes into the current folder.

write_credentials() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  {
    openssl genrsa -out sa.key 2048
    openssl req -x509 -newkey rsa:2048 -nodes -days 365 -keyout ca.key -out ca.crt -subj /CN=test-ca \
      -addext keyUsage=critical,keyCertSign
    openssl req -x509 -newkey rsa:2048 -nodes -days 365 -keyout tls.key -out tls.crt -subj /CN=node \
      -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE \
      -addext "subjectAltName=IP:$node_ip,IP:10.96.0.1,DNS:kubernetes.default.svc,DNS:node"
    kubectl config set-cluster test --server="https://$node_ip:6443" --certificate-authority=ca.crt --embed-certs
    kubectl config set-credentials admin --token="$token"
    kubectl config set-context test --cluster=test --user=admin
    kubectl config use-context test
  } >log/credentials 2>&1
}

write_runtime_config() {
  local shim=$TOOLS/bin/containerd-shim-runsc-v1
  choom -n -999 true 2>/dev/null || shim=$STATE/bin/start-shim
  # restrict_oom_score_adj and oomScoreAdj: root may lack CAP_SYS_RESOURCE.
  cat >containerd.toml <<END
version = 3
root = "$STATE/containerd"
[plugins."io.containerd.cri.v1.images"]
  pinned_images = { sandbox = "localhost/pause:1" }
[plugins."io.containerd.cri.v1.runtime"]
  restrict_oom_score_adj = true
  disable_apparmor = true
  cni = { bin_dirs = ["$TOOLS/node-1.34/lib/cni"], conf_dir = "$STATE/cni" }
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runsc]
  runtime_type = "io.containerd.runsc.v1"
  runtime_path = "$shim"
[plugins."io.containerd.internal.v1.opt"]
  path = "$STATE/opt"
END
  # ptp routes every pod packet through the node's forward hook, where kube-router enforces policies.
  cat >cni/10-pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local",
  "dataDir": "$STATE/ipam", "subnet": "$pod_cidr", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
}

write_kubelet_config() {
  echo "nameserver 10.201.0.1" >resolv.conf
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
cgroupRoot: /$cgroup
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
maxPods: 250
podPidsLimit: 2048
clusterDNS: [$dns_ip]
clusterDomain: cluster.local
resolvConf: $STATE/resolv.conf
podLogsDir: $STATE/log/pods
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 200Mi, nodefs.available: 100Mi}
tlsCertFile: $STATE/tls.crt
tlsPrivateKeyFile: $STATE/tls.key
authentication: {x509: {clientCAFile: $STATE/ca.crt}}
END
}
