# backend.sh replaces @GVISOR@ with the folder that holds runsc, its shim and gvisor-bin, and @HERE@ with this one.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
networking:
  podSubnet: 10.244.0.0/22
containerdConfigPatches:
  - |-
    [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runsc]
      runtime_type = "io.containerd.runsc.v1"
    [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runsc.options]
      TypeUrl = "io.containerd.runsc.v1.options"
      ConfigPath = "/etc/containerd/runsc.toml"
kubeadmConfigPatches:
  - |-
    kind: KubeletConfiguration
    maxPods: 250
    podPidsLimit: 2048
nodes:
  - role: control-plane
    extraMounts:
      - hostPath: "@GVISOR@/runsc"
        containerPath: /usr/local/bin/runsc
        readOnly: true
      - hostPath: "@GVISOR@/containerd-shim-runsc-v1"
        containerPath: /usr/local/bin/containerd-shim-runsc-v1
        readOnly: true
      - hostPath: "@GVISOR@/gvisor-bin"
        containerPath: /usr/local/bin/gvisor-bin
        readOnly: true
      - hostPath: "@HERE@/runsc.toml"
        containerPath: /etc/containerd/runsc.toml
        readOnly: true
