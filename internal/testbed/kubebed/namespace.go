//go:build linux

package kubebed

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/testbed/sshbed"
)

// A Namespace enforces the restricted Pod Security level.
type Namespace struct {
	// Relay is the network between Kubeconfig's user and the API server.
	*sshbed.Relay
	Name string
	// Kubeconfig is a file that logs in with the rights of deploy/role.yaml here, and no others.
	Kubeconfig string

	cluster *Cluster
	closed  chan struct{}
}

var shippedRole = sync.OnceValues(func() ([]byte, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(filepath.Dir(string(module)), "deploy/role.yaml"))
})

// NewNamespace returns a namespace that is ready for pods.
func (c *Cluster) NewNamespace() (*Namespace, error) {
	role, err := shippedRole()
	if err != nil {
		return nil, err
	}
	n := &Namespace{Name: "test-" + strings.ToLower(rand.Text()[:8]), cluster: c, closed: make(chan struct{})}
	if n.Relay, err = sshbed.NewRelay(c.dial); err != nil {
		return nil, err
	}
	n.Kubeconfig = c.path(n.Name + ".json")
	rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + n.Name
	err = errors.Join(
		os.WriteFile(n.Kubeconfig, []byte(kubeconfig(n.Port(), c.userToken, n.Name)), 0o644),
		c.post("/api/v1/namespaces", `{metadata: {name: `+n.Name+`, labels: {pod-security.kubernetes.io/enforce: restricted}}}`),
		c.post(rbac+"/roles", string(role)),
		c.post(rbac+"/rolebindings",
			`{metadata: {name: ferry}, roleRef: {kind: Role, name: ferry}, subjects: [{kind: User, name: `+user+`}]}`),
	)
	if err == nil {
		err = c.await(func() error { return c.get(n.core("serviceaccounts/default"), nil) })
	}
	return n, err
}

// Close removes the namespace's pods, which would go on costing processor time.
func (n *Namespace) Close() error {
	close(n.closed)
	n.Stop()
	return n.cluster.request(http.MethodDelete, n.core("pods"), "", nil)
}

func (n *Namespace) core(resource string) string {
	return "/api/v1/namespaces/" + n.Name + "/" + resource
}

// Kubectl runs kubectl in the namespace as the cluster's administrator, and returns its output.
func (n *Namespace) Kubectl(stdin string, args ...string) (string, error) {
	cmd := exec.Command(filepath.Join(BinDir(), "kubectl"), append([]string{
		"--kubeconfig", n.cluster.path("admin.json"), "--cache-dir", n.cluster.path("cache"), "--namespace", n.Name,
	}, args...)...)
	var stderr strings.Builder
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %q: %w: %s", args, err, &stderr)
	}
	return string(out), err
}

// Evict evicts a pod, as draining its node would.
func (n *Namespace) Evict(pod string) error {
	return n.cluster.post(n.core("pods/"+pod+"/eviction"), `{apiVersion: policy/v1, kind: Eviction, metadata: {name: `+pod+`}}`)
}

// NewClaim makes a volume claim that is bound to a new folder, and returns that.
func (n *Namespace) NewClaim(name string) (dir string, err error) {
	volume := n.Name + "-" + name
	dir = n.cluster.path(volume)
	const both = `accessModes: [ReadWriteOnce], storageClassName: ""`
	if err := errors.Join(os.Mkdir(dir, 0o777), os.Chmod(dir, 0o777)); err != nil {
		return "", err
	}
	manifest := fmt.Sprintf(`{metadata: {name: %s}, spec: {%s, capacity: {storage: 1Gi}, hostPath: {path: %q}}}`, volume, both, dir)
	if err := n.cluster.create("/api/v1/persistentvolumes", volume, manifest, "Available"); err != nil {
		return "", err
	}
	manifest = fmt.Sprintf(`{metadata: {name: %s}, spec: {%s, volumeName: %s, resources: {requests: {storage: 1Gi}}}}`, name, both, volume)
	return dir, n.cluster.create(n.core("persistentvolumeclaims"), name, manifest, "Bound")
}

// create adds an object to a collection, and waits until it is in phase.
func (c *Cluster) create(collection, name, manifest, phase string) error {
	if err := c.post(collection, manifest); err != nil {
		return err
	}
	return c.await(func() error {
		var object struct{ Status struct{ Phase string } }
		if err := c.get(collection+"/"+name, &object); err != nil {
			return err
		}
		if object.Status.Phase != phase {
			return fmt.Errorf("%s is %s", name, object.Status.Phase)
		}
		return nil
	})
}

var client = sync.OnceValue(func() *http.Client {
	return &http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
})

func (c *Cluster) get(path string, into any) error { return c.request(http.MethodGet, path, "", into) }

func (c *Cluster) post(path, yaml string) error {
	// What starts with a brace would be taken for JSON.
	return c.request(http.MethodPost, path, "---\n"+yaml, nil)
}

// request asks the API server as the administrator, far more cheaply than kubectl would.
func (c *Cluster) request(method, path, yaml string, into any) error {
	request, err := http.NewRequest(method, fmt.Sprint("https://127.0.0.1:", c.relay.Port(), path), strings.NewReader(yaml))
	if err != nil {
		return err
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + c.adminToken}, "Content-Type": {"application/yaml"}, "Accept": {"application/json"},
	}
	response, err := client().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, path, bytes.TrimSpace(body))
	}
	if err != nil || into == nil {
		return err
	}
	return json.Unmarshal(body, into)
}
