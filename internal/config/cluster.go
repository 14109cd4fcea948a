package config

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
)

// KubernetesScheme starts a place that is a namespace of a cluster.
const KubernetesScheme = "k8s://"

// IsClusterAddress reports whether a node's name is one with KubernetesScheme.
func IsClusterAddress(name string) bool { return strings.HasPrefix(name, KubernetesScheme) }

// Kubernetes is a namespace of a cluster, and how pods are made there.
type Kubernetes struct {
	// Context and Namespace are "" for kubectl's current ones.
	Context, Namespace string
	// Kubeconfig is the value of $KUBECONFIG to use, or "" for the environment's.
	// Once Located, "" means kubectl's default file.
	Kubeconfig string

	// Image is for a run that names none. In a run's record it is the pod's.
	Image string
	// ShellImage receives the node program, where the run's image cannot or should not.
	ShellImage, PullPolicy            string
	PullSecrets                       []string
	NodeSelector, Labels, Annotations map[string]string
	Tolerations                       []Toleration
	RuntimeClass, ServiceAccount      string
	// SeccompProfile is a path below the kubelet's seccomp folder, or "" for the runtime's default.
	SeccompProfile string
	// User is the pod's user and group id, zero for the default, or AssignedUser.
	User int64
	// Claim names the volume claim that keeps the stores.
	Claim string
	// GPUResource is the extended resource that --gpu asks for, or "" for NVIDIA's.
	GPUResource string
	// Deadline and ScheduleWait are zero for their defaults.
	Deadline, ScheduleWait time.Duration
	NetAdvisory            bool

	// Server and Ends are filled in for a run: the address that Context led to,
	// and when the cluster ends its pod.
	Server string
	Ends   time.Time
	// InCluster says that home is a pod itself, with no context and so no Server.
	InCluster bool
}

// Located reports whether the settings are pinned to one cluster, whatever the environment says.
func (k *Kubernetes) Located() bool { return k.Server != "" || k.InCluster }

// AssignedUser leaves a pod's user to the image, or to a cluster that assigns one.
const AssignedUser = -1

// Toleration lets a pod onto nodes with a taint. An empty Value or Effect is any.
type Toleration struct{ Key, Value, Effect string }

// Cluster holds the settings for pods: [kubernetes], and the [clusters.NAME] that build on it.
type Cluster struct {
	defaults Kubernetes
	// named has a function for each [clusters.NAME], which lays that table's keys over the defaults.
	named map[string]func(*Kubernetes) error
}

// Node returns the node for a value of --on. ok is false if the value names no cluster.
func (c *Cluster) Node(place string) (node Node, ok bool, err error) {
	k := c.defaults
	k.PullSecrets = slices.Clip(k.PullSecrets)
	k.Tolerations = slices.Clip(k.Tolerations)
	node = Node{Name: place, Kubernetes: &k}
	if layOver, ok := c.named[place]; ok {
		return node, true, layOver(&k)
	}
	address, ok := strings.CutPrefix(place, KubernetesScheme)
	if !ok {
		return Node{}, false, nil
	}
	// A context's name may hold slashes, as those of EKS do, and a namespace's may not.
	context := address
	namespace := ""
	if last := strings.LastIndexByte(address, '/'); last >= 0 {
		context = address[:last]
		namespace = address[last+1:]
	}
	if context != "" {
		err = setText(&k.Context)(context)
	}
	if namespace != "" && err == nil {
		err = setObjectName(&k.Namespace)(namespace)
	}
	if err != nil {
		err = fault.New(fault.Usage, "--on: %w", err).
			WithHint("write it as k8s://[CONTEXT][/NAMESPACE]; a context with a slash in its name needs the last slash too")
	}
	return node, true, err
}

// Named returns the clusters that the config names, sorted.
func (c *Cluster) Named() (nodes []Node) {
	for _, name := range slices.Sorted(maps.Keys(c.named)) {
		node, _, _ := c.Node(name) // its keys were checked as the config was read
		nodes = append(nodes, node)
	}
	return nodes
}

// keys are those at the top of the user's config.
func (c *Cluster) keys(doc *document) []key {
	return []key{
		{name: "kubernetes", keys: c.defaults.keys(doc.path)},
		{name: "clusters", keys: new(Kubernetes).keys(""), named: func(name string, table map[string]any) error {
			path := []string{"clusters", name}
			if err := checkNodeName(name); err != nil {
				return doc.blame(path, err)
			}
			if nodes, _ := doc.values["nodes"].(map[string]any); nodes[name] != nil {
				return doc.blame(path, fault.New(fault.Usage, "a node has this name too").WithHint("give one of them another name"))
			}
			if c.named == nil {
				c.named = map[string]func(*Kubernetes) error{}
			}
			c.named[name] = func(k *Kubernetes) error { return doc.apply(path, table, k.keys(doc.path)) }
			return c.named[name](new(Kubernetes))
		}},
	}
}

func (k *Kubernetes) keys(origin string) []key {
	return []key{
		{name: "context", set: setText(&k.Context)},
		{name: "namespace", set: setObjectName(&k.Namespace)},
		{name: "kubeconfig", set: setPath(&k.Kubeconfig, origin)},
		{name: "image", set: setText(&k.Image)},
		{name: "shell_image", set: setText(&k.ShellImage)},
		{name: "pull_policy", set: k.setPullPolicy},
		{name: "pull_secrets", set: addList(&k.PullSecrets, checkObjectName)},
		{name: "node_selector", set: addPairs(&k.NodeSelector)},
		{name: "tolerations", set: addList(new([]string), k.addToleration)},
		{name: "labels", set: addPairs(&k.Labels)},
		{name: "annotations", set: addPairs(&k.Annotations)},
		{name: "runtime_class", set: setObjectName(&k.RuntimeClass)},
		{name: "service_account", set: setObjectName(&k.ServiceAccount)},
		{name: "seccomp_profile", set: setText(&k.SeccompProfile)},
		{name: "user", set: k.setUser},
		{name: "claim", set: setObjectName(&k.Claim)},
		{name: "gpu_resource", set: k.setGPUResource},
		{name: "deadline", set: setDuration(&k.Deadline)},
		{name: "schedule_wait", set: setDuration(&k.ScheduleWait)},
		{name: "net_advisory", set: setSwitch(&k.NetAdvisory)},
	}
}

func checkObjectName(name string) error {
	if name == "" || name[0] == '-' || len(name) > 253 || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-.") != "" {
		return fault.New(fault.Usage, "%q cannot be a name in Kubernetes", name).WithHint("use lower-case letters, digits, '-' and '.'")
	}
	return nil
}

// setObjectName takes "" too, by which a cluster undoes a default.
func setObjectName(to *string) func(any) error {
	return func(value any) error {
		if err := setText(to)(value); err != nil || *to == "" {
			return err
		}
		return checkObjectName(*to)
	}
}

// addPairs adds a table's entries to a copy of the map.
func addPairs(to *map[string]string) func(any) error {
	return func(value any) (err error) {
		table, ok := value.(map[string]any)
		if !ok {
			return wrongType(value, `a table such as { "example.com/pool" = "big" }`)
		}
		pairs := map[string]string{}
		maps.Copy(pairs, *to)
		for name, value := range table {
			if pairs[name], err = asText(value); err != nil {
				return within(quote(name), err).WithHint("put quotes around each value, and around a name with a dot")
			}
		}
		*to = pairs
		return nil
	}
}

func (k *Kubernetes) setPullPolicy(value any) error {
	err := setText(&k.PullPolicy)(value)
	if err == nil && !slices.Contains([]string{"", "Always", "IfNotPresent", "Never"}, k.PullPolicy) {
		return fault.New(fault.Usage, "%q is not a pull policy", k.PullPolicy).WithHint("write Always, IfNotPresent or Never")
	}
	return err
}

// setGPUResource takes only an extended resource, whose name has a domain.
func (k *Kubernetes) setGPUResource(value any) error {
	err := setText(&k.GPUResource)(value)
	if err == nil && k.GPUResource != "" && (!isName(k.GPUResource, "-_./") || strings.Count(k.GPUResource, "/") != 1) {
		return fault.New(fault.Usage, "%q is no extended resource", k.GPUResource).WithHint("write DOMAIN/NAME, such as amd.com/gpu")
	}
	return err
}

// addToleration reads a taint as `kubectl taint` writes it.
func (k *Kubernetes) addToleration(taint string) error {
	pair, effect, _ := strings.Cut(taint, ":")
	name, value, _ := strings.Cut(pair, "=")
	if !isName(name, "-_./") || !slices.Contains([]string{"", "NoSchedule", "PreferNoSchedule", "NoExecute"}, effect) {
		return fault.New(fault.Usage, "%q is not a taint", taint).WithHint("write KEY[=VALUE][:EFFECT], such as gpu=true:NoSchedule")
	}
	k.Tolerations = append(k.Tolerations, Toleration{name, value, effect})
	return nil
}

func (k *Kubernetes) setUser(value any) error {
	if value == "assigned" {
		k.User = AssignedUser
		return nil
	}
	k.User, _ = value.(int64)
	if k.User < 1 || k.User >= 1<<31 {
		return fault.New(fault.Usage, "this is no id of a user that a command may run as").
			WithHint(`give a number from 1 up, or "assigned" to leave it to the cluster or the image`)
	}
	return nil
}
