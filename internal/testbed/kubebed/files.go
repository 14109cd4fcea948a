//go:build linux

package kubebed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// ServiceAddress is where pods find the API server.
const ServiceAddress = "10.96.0.1"

// Permissive names a seccomp profile on the node that allows user namespaces, and all else.
const Permissive = "permissive.json"

const containerdConfig = `version = 2
root = "%[1]s/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "%[3]s"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "%[2]s"
conf_dir = "%[1]s/cni"
`

const networkConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
	"type": "bridge", "bridge": "pods",
	"ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "gateway": "10.244.0.1", "routes": [{"dst": "0.0.0.0/0"}]}
}]}`

const kubeletConfig = `{
	"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
	"authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}}, "authorization": {"mode": "AlwaysAllow"},
	"tlsCertFile": "server.crt", "tlsPrivateKeyFile": "accounts.key",
	"cgroupDriver": "cgroupfs", "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "failSwapOn": false,
	"featureGates": {"KubeletInUserNamespace": true}, "makeIPTablesUtilChains": false,
	"clusterDNS": ["10.244.0.1"], "resolvConf": "", "volumePluginDir": "/run/volume-plugins",
	"evictionHard": {"memory.available": "1Mi"}, "imageGCHighThresholdPercent": 100,
	"nodeStatusUpdateFrequency": "2s", "kubeAPIQPS": 500, "kubeAPIBurst": 500
}`

// Context is the name of the only context in a kubeconfig.
const Context = "bed"

func kubeconfig(port int, token, namespace string) string {
	return fmt.Sprintf(`{
	"apiVersion": "v1", "kind": "Config", "current-context": %[1]q,
	"clusters": [{"name": "bed", "cluster": {"server": "https://127.0.0.1:%[2]d", "insecure-skip-tls-verify": true}}],
	"users": [{"name": "bed", "user": {"token": %[3]q}}],
	"contexts": [{"name": %[1]q, "context": {"cluster": "bed", "user": "bed", "namespace": %[4]q}}]
}`, Context, port, token, namespace)
}

func (c *Cluster) writeFiles() error {
	err := os.Chmod(c.dir, 0o755)
	for name, content := range map[string]string{
		"boot.sh":                       bootScript,
		"containerd.toml":               fmt.Sprintf(containerdConfig, c.dir, filepath.Join(BinDir(), "../lib/cni"), Busybox),
		"cni/pods.conflist":             networkConfig,
		"kubelet.json":                  kubeletConfig,
		"kubelet/seccomp/" + Permissive: `{"defaultAction": "SCMP_ACT_ALLOW"}`,
		"tokens.csv":                    fmt.Sprintf("%s,admin,1,system:masters\n%s,%s,2\n", c.adminToken, c.userToken, user),
		"inside.json":                   kubeconfig(apiPort, c.adminToken, "default"),
		"admin.json":                    kubeconfig(c.relay.Port(), c.adminToken, "default"),
	} {
		err = errors.Join(err, os.MkdirAll(filepath.Dir(c.path(name)), 0o755), os.WriteFile(c.path(name), []byte(content), 0o600))
	}
	return err
}
