package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
)

type selector struct {
	MatchLabels      map[string]string
	MatchExpressions []struct {
		Key, Operator string
		Values        []string
	}
}

func (s selector) selects(labels map[string]string) bool {
	for name, wanted := range s.MatchLabels {
		if value, ok := labels[name]; !ok || value != wanted {
			return false
		}
	}
	for _, e := range s.MatchExpressions {
		value, exists := labels[e.Key]
		in := exists && slices.Contains(e.Values, value)
		// An operator that is unknown here counts as a match, which is the safe side.
		if map[string]bool{"In": !in, "NotIn": in, "Exists": !exists, "DoesNotExist": exists}[e.Operator] {
			return false
		}
	}
	return true
}

// DenyAll makes a policy that lets nothing in or out of a pod, and goes with
// it. Policies add up, so it fails if another one would let something out.
func (c Client) DenyAll(ctx context.Context, pod *Pod) error {
	var others struct {
		Items []struct {
			Metadata struct{ Name string }
			Spec     struct {
				PodSelector selector
				PolicyTypes []string
				Egress      []json.RawMessage
			}
		}
	}
	if err := c.run(ctx, nil, &others, "get", "networkpolicies.networking.k8s.io"); err != nil {
		return err
	}
	for _, other := range others.Items {
		spec := other.Spec
		if len(spec.Egress) > 0 && slices.Contains(spec.PolicyTypes, "Egress") && spec.PodSelector.selects(pod.Metadata.Labels) {
			return fmt.Errorf("the NetworkPolicy %q lets traffic out", clip(other.Metadata.Name))
		}
	}
	return c.run(ctx, object{
		"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
		"metadata": object{
			"name": pod.Metadata.Name, "labels": object{managerLabel: "ferry", runLabel: pod.Run()},
			"ownerReferences": []object{{"apiVersion": "v1", "kind": "Pod", "name": pod.Metadata.Name, "uid": pod.Metadata.UID}},
		},
		"spec": object{"podSelector": object{"matchLabels": object{runLabel: pod.Run()}}, "policyTypes": []string{"Ingress", "Egress"}},
	}, nil, create...)
}

// DeletePolicies removes the policies of runs at once, which the cluster would
// some time after their pods. Those must be gone, or a command could get out.
func (c Client) DeletePolicies(ctx context.Context, runs ...string) error {
	return c.deleteAll(ctx, "networkpolicies.networking.k8s.io", runs, "--wait=false")
}
