//go:build linux

package node

// podVerb plays the parts that only a pod has.
func podVerb(verb, dir string) error { return errUsage }
