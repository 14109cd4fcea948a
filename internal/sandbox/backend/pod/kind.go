// Package pod is the sandbox of a node that runs in a Kubernetes pod.
//
// Home has made the pod as the run asks, and has refused what a pod cannot be. The node runs in one of its
// containers and init in another, and they share a volume. A pod's mounts are fixed before a run is known,
// so symlinks and copies in that volume stand in for the mounts that other kinds make.
package pod

// Kind is the sandbox.Kind of this package.
type Kind struct{}

// Names is empty. A user asks for a pod by naming a cluster as the node.
func (Kind) Names() []string { return nil }
