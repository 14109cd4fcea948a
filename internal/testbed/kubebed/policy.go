//go:build linux

package kubebed

import (
	"fmt"
	"maps"
	"strings"
	"time"
)

// EnforcePolicies stands in for a network plugin that enforces policies. From
// now on, the node drops what comes from a pod that a policy with no egress rule selects.
func (n *Namespace) EnforcePolicies() {
	go func() {
		for applied := ""; ; {
			select {
			case <-n.closed:
				return
			case <-time.After(100 * time.Millisecond):
			}
			// What fails is tried again at the next look.
			rules, err := n.rules()
			if err == nil && rules != applied && n.cluster.onNode(strings.NewReader(rules), "nft", "-f", "-") == nil {
				applied = rules
			}
		}
	}()
}

// rules replaces the namespace's table for nft.
func (n *Namespace) rules() (string, error) {
	var policies struct {
		Items []struct {
			Spec struct {
				PodSelector struct{ MatchLabels map[string]string }
				Egress      []any
			}
		}
	}
	var pods struct {
		Items []struct {
			Metadata struct{ Labels map[string]string }
			Status   struct{ PodIP string }
		}
	}
	err := n.cluster.get("/apis/networking.k8s.io/v1/namespaces/"+n.Name+"/networkpolicies", &policies)
	if err == nil && len(policies.Items) > 0 {
		err = n.cluster.get(n.core("pods"), &pods)
	}
	var drops strings.Builder
	for _, pod := range pods.Items {
		for _, policy := range policies.Items {
			wanted := map[string]string{}
			maps.Copy(wanted, pod.Metadata.Labels)
			maps.Copy(wanted, policy.Spec.PodSelector.MatchLabels)
			if maps.Equal(wanted, pod.Metadata.Labels) && len(policy.Spec.Egress) == 0 && pod.Status.PodIP != "" {
				fmt.Fprintf(&drops, "ip saddr %s drop; ", pod.Status.PodIP)
			}
		}
	}
	return fmt.Sprintf("table ip %[1]s; delete table ip %[1]s; "+
		"table ip %[1]s { chain in { type filter hook prerouting priority 0; %[2]s}; }",
		n.Name, &drops), err
}
