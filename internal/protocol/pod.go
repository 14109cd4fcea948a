package protocol

// Pod is what a cluster must know of a run beside its Sandbox, before there is a node to ask.
type Pod struct{ Advisory bool }
