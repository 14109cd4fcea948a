//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/ferry/ferry/internal/testbed/kubebed"
)

func init() { register(suite{name: "cluster", title: "Kubernetes", rank: 70, measure: onCluster}) }

// peerPod is the pod that a user would write by hand, within the limits of the "restricted" security level.
const peerPod = `
apiVersion: v1
kind: Pod
metadata: {name: peer}
spec:
  automountServiceAccountToken: false
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  volumes: [{name: work, emptyDir: {}}]
  containers:
    - name: work
      image: ` + kubebed.Busybox + `
      volumeMounts: [{name: work, mountPath: /work}]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`

func onCluster(l *lab) {
	need(kubebed.Check())
	cluster, err := kubebed.Start()
	must(err)
	l.cleanup(func() { _ = cluster.Close() })
	namespace, err := cluster.NewNamespace()
	must(err)
	l.cleanup(func() { _ = namespace.Close() })
	l.env = append(l.env, "PATH="+kubebed.BinDir()+":"+os.Getenv("PATH"), "KUBECONFIG="+namespace.Kubeconfig, "FERRY_ON=k8s://")
	l.configure(fmt.Sprintf("[kubernetes]\nimage = %q\nseccomp_profile = %q\n", kubebed.Busybox, kubebed.Permissive))

	// The peer's time includes neither the tree's .git nor the start of its pod.
	tree, plain := l.goroot(), l.path("plain")
	l.write(l.path("peer.yaml"), peerPod)
	_, peerUp := l.shell(l.dir, "kubectl create --validate=false -f peer.yaml; kubectl wait --for=condition=Ready pod/peer")
	l.shell(l.dir, copyOf(tree, plain))
	_, up := l.run(tree, l.ferry, "session", "up", "bench")

	session := roundTrip(tree, func() time.Duration {
		_, pushed := l.run(tree, l.ferry, "session", "push", "bench")
		_, ran := l.run(tree, l.ferry, "session", "exec", "bench", "--", "sh", "-ec", warmScript)
		_, pulled := l.run(tree, l.ferry, "session", "pull", "bench")
		return pushed + ran + pulled
	})
	var copiedIn time.Duration
	byHand := roundTrip(plain, func() time.Duration {
		kubectl := filepath.Join(kubebed.BinDir(), "kubectl")
		_, copiedIn = l.run(l.dir, kubectl, "cp", "plain", "peer:/work/")
		_, ran := l.run(l.dir, kubectl, "exec", "peer", "--", "sh", "-ec", "cd /work/plain; "+warmScript)
		_, copiedOut := l.run(l.dir, kubectl, "cp", "peer:/work/plain", "plain")
		return copiedIn + ran + copiedOut
	})
	times := race(1, l.rounds, 5*time.Second, session, byHand)
	l.versus("GOROOT: a session's push, exec and pull", times[0], times[1], "`kubectl cp` in, `exec`, `cp` out", 0.2)
	l.versus("GOROOT: `session up`, from no pod", up, peerUp+copiedIn, "`kubectl create`, `wait`, `cp` in", 0)
	l.run(tree, l.ferry, "session", "down", "bench")
}
