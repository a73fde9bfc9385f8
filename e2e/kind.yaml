kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
# A container that is killed again and again would otherwise be held back for up to five minutes.
featureGates:
  KubeletCrashLoopBackOffMax: true
kubeadmConfigPatches:
  - |
    kind: KubeletConfiguration
    crashLoopBackOff: {maxContainerRestartPeriod: 2s}
  # On a busy machine these two would lose their Leases, and exit.
  - |
    apiVersion: kubeadm.k8s.io/v1beta3
    kind: ClusterConfiguration
    controllerManager: {extraArgs: {leader-elect: "false"}}
    scheduler: {extraArgs: {leader-elect: "false"}}
nodes:
  - role: control-plane
  - {role: worker, labels: {topology.kubernetes.io/zone: a}}
  - {role: worker, labels: {topology.kubernetes.io/zone: b}}
  - {role: worker, labels: {topology.kubernetes.io/zone: c}}
