package config

import (
	"testing"
	"time"
)

func TestAClustersAddress(t *testing.T) {
	cluster := newHome(t, nil).mustLoad().Cluster
	for place, want := range map[string][2]string{
		"k8s://": {}, "k8s://prod": {"prod", ""}, "k8s:///ci": {"", "ci"}, "k8s://prod/ci": {"prod", "ci"},
		"k8s://arn:aws:eks:eu:1:cluster/a/ci": {"arn:aws:eks:eu:1:cluster/a", "ci"}, "k8s://cluster/a/": {"cluster/a", ""},
	} {
		node, ok, err := cluster.Node(place)
		if !ok || err != nil || [2]string{node.Kubernetes.Context, node.Kubernetes.Namespace} != want {
			t.Errorf("%q: %+v, %v", place, node.Kubernetes, err)
		}
	}
	for _, place := range []string{"k8s://prod/CI", "k8s://prod/--all", "k8s://a\nb/ci"} {
		if _, ok, err := cluster.Node(place); !ok || err == nil {
			t.Errorf("%q is taken", place)
		}
	}
}

func TestANamedClusterBuildsOnTheDefaults(t *testing.T) {
	h := newHome(t, map[string]string{userFile: `
		[clusters.gpu]
		namespace = "ml"
		claim = ""
		node_selector = { gpu = "yes" }
		tolerations = ["gpu=yes:NoSchedule"]
		[kubernetes]
		claim = "store"
		deadline = "2d"
		node_selector = { zone = "a" }
		tolerations = ["spot"]`})
	cfg := h.mustLoad()
	gpu, _, err := cfg.Cluster.Node("gpu")
	h.check(err)
	h.equal(*gpu.Kubernetes, Kubernetes{
		Namespace: "ml", Deadline: 48 * time.Hour, NodeSelector: map[string]string{"gpu": "yes", "zone": "a"},
		Tolerations: []Toleration{{Key: "spot"}, {"gpu", "yes", "NoSchedule"}},
	})
	plain, _, _ := cfg.Cluster.Node("k8s://")
	h.equal(*plain.Kubernetes, Kubernetes{
		Claim: "store", Deadline: 48 * time.Hour, NodeSelector: map[string]string{"zone": "a"}, Tolerations: []Toleration{{Key: "spot"}},
	})
	h.equal(cfg.HasNodes(), false)
}

func TestMistakesInAClustersKeys(t *testing.T) {
	for text, want := range map[string]string{
		"[kubernetes]\nuser = 0":                     "kubernetes.user",
		"[kubernetes]\npull_policy = 'always'":       "pull policy",
		"[clusters.a]\ntolerations = ['a:Never']":    "is not a taint",
		"[clusters.a]\nnode_selector = { a.b = 'c'}": "found a table",
		"[clusters.a]\nruntimeclass = 'gvisor'":      "runtimeclass",
		"[clusters.any]":                             "meaning of its own",
		"[clusters.a]\n[nodes.a]\nssh = 'a'":         "a node has this name",
	} {
		h := newHome(t, map[string]string{userFile: text})
		_, err := h.load()
		h.refused(err, want)
	}
}
