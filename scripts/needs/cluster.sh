# shellcheck shell=bash
# A one-node Kubernetes, for internal/testbed/kubebed.

needed+=(containerd:containerd runc:runc busybox:busybox-static openssl:openssl nft:nftables)

provide_cluster() {
	local prefix=$tools/kubernetes
	[ -x "$prefix/bin/kubelet" ] || ! command -v micromamba >/dev/null ||
		micromamba create -q -y -p "$prefix" -c conda-forge \
			kubernetes-{server,node,client}=1.34 etcd cni-plugins >&2
}
