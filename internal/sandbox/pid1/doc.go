// Package pid1 is the code of init, the first process of every sandbox. Only [Main], [MainInPod] and [CanNest]
// are called from outside, and it talks to ferry only by the messages of package control.
//
// In the built-in sandbox, init starts with privileges in new namespaces. It builds the file tree (build.go,
// rootfs.go), drops those privileges, installs the seccomp filter, and executes itself to serve. Where an engine or
// a cluster has made the sandbox, init connects to ferry and adds what that sandbox lacks (join.go, pod.go).
//
// From then on it is the same everywhere (serve.go). Init starts commands, reaps them, and stops or kills every
// other process when it is asked to. Commands often run as init's own user, so init shields itself from their
// signals and from tracing. When the connection to ferry ends, so does the sandbox.
package pid1
