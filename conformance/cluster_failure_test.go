//go:build linux

package conformance

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry"
)

// cannotStart wants a run to be refused with code and texts, and to leave nothing.
func (w tenant) cannotStart(flags []string, code int, texts ...string) {
	w.Helper()
	w.run("echo ran", flags...).exits(code).prints("").says(texts...)
	w.leftNoPod()
}

func TestAPodThatCannotStartSaysWhy(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"unschedulable": func(t *testing.T) {
			newTenant(t).cannotStart([]string{"--cpus", "500"}, 80, "unschedulable", "Insufficient cpu")
		},
		"no such image": func(t *testing.T) {
			newTenant(t).cannotStart([]string{"--image", "localhost/absent:1"}, 80, `"localhost/absent:1" was not found`)
		},
		"over quota": func(t *testing.T) {
			w := newTenant(t)
			w.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: small}, spec: {hard: {limits.memory: 2Gi}}}")
			w.cannotStart([]string{"--memory", "4G"}, 80, "over quota", "limits.memory=2Gi")
			w.cannotStart(nil, 80, "quota refuses", "--memory")
		},
		"forbidden": func(t *testing.T) {
			w := newTenant(t)
			w.cannotStart([]string{"--on", "k8s:///default"}, 80, "forbidden", `cannot create resource "pods"`, "role.yaml")
			w.cannotStart([]string{"--allow-sudo"}, 84, "PodSecurity", "--allow-sudo")
			w.admin("patch", "role", "ferry", "--type=json", `--patch=[{"op": "remove", "path": "/rules/1"}]`)
			w.cannotStart(nil, 80, "forbidden", "pods/exec")
		},
		"no such claim or runtime": func(t *testing.T) {
			w := newTenant(t, "[clusters.a]", "claim = 'absent'", "[clusters.b]", "runtime_class = 'absent'")
			w.cannotStart([]string{"--on", "a"}, 80, `persistentvolumeclaim "absent" not found`)
			w.cannotStart([]string{"--on", "b"}, 80, `RuntimeClass "absent" not found`)
		},
		"a runtime that its machine lacks": func(t *testing.T) {
			w := newTenant(t)
			w.apply("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: " + w.Name + "}, handler: absent}")
			w.configure("runtime_class = '" + w.Name + "'")
			w.cannotStart(nil, 80, `no runtime for "absent"`)
		},
		"no way to the cluster": func(t *testing.T) {
			w := newTenant(t)
			w.cannotStart([]string{"--on", "k8s://other"}, 80, "other", "get-contexts")
			w.with("KUBECONFIG=" + os.DevNull).run("true").exits(80).says("no current context")
			w.sh(`mkdir ../bin; ln -s "$(command -v git)" ../bin`)
			w.with("PATH=" + binDir + ":" + w.home + "/bin").run("true").exits(80).says("kubectl is not on PATH")
			w.sh(`sed 's/"token": "/&wrong/' "$KUBECONFIG" >../wrong.json`)
			w.with("KUBECONFIG=../wrong.json").run("true").exits(81).says("not logged in")
			w.Stop()
			w.run("true").exits(80).says("refused")
			w.ferry("gc").exits(0)
		},
		"what a pod cannot be": func(t *testing.T) {
			w := newTenant(t, nesting, "deadline = '1h'", "[clusters.bare]", "image = ''")
			refused := func(flags []string, code int, texts ...string) {
				t.Helper()
				w.run("echo ran", flags...).exits(code).prints("").says(texts...)
				w.ferry(append([]string{"plan"}, flags...)...).exits(code).prints("").says(texts...)
			}
			refused([]string{"--pids", "100"}, 84, "--pids")
			refused([]string{"--on", "k8s:///No_Good"}, 2, "No_Good")
			refused([]string{"--sandbox", "ns"}, 84, "--sandbox ns")
			refused([]string{"--sandbox", "none"}, 84, "--sandbox none")
			refused([]string{"--entrypoint"}, 84, "--entrypoint")
			refused([]string{"--mount", "/data"}, 84, "--mount", "--source")
			refused([]string{"--tool", "/opt"}, 84, "--tool", "image")
			refused([]string{"--tool", "/opt", "--on", "k8s://,k8s:///other"}, 80, "no node can take the run", "--tool")
			w.sh("mkdir ../notes")
			refused([]string{"--sync", "../notes:/data/notes"}, 84, "--sync", "/data/notes")
			refused([]string{"--timeout", "1h"}, 2, "`deadline`", "--timeout")
			refused([]string{"--on", "bare"}, 2, "--image")
			w.lacks("../../state/pods")
			w.leftNoPod()
		},
	})
}

func TestAPlanLeavesOutAClusterThatWouldRefuseTheRun(t *testing.T) {
	w := locally(t).needs(localNode, builtInSandbox)
	w.commit("mkdir ../tool")
	w.configure("[clusters.big]\nimage = 'some:1'")
	plan := func(flags ...string) ferry.Plan {
		return decode[ferry.Plan](w.ferry(append([]string{"plan", "--json"}, flags...)...))
	}
	if p := plan("--on", "big"); !slices.Equal(p.Nodes, []string{"big"}) || p.Sandbox != "pod" || p.Image != "some:1" || len(p.Lent) > 0 {
		t.Errorf("the plan for a pod is %+v", p)
	}
	tool := ferry.Lent{Path: w.home + "/tool", For: "--tool"}
	if p := plan("--on", "big,local", "--tool", tool.Path); !slices.Equal(p.Nodes, []string{"local"}) || p.Sandbox != "ns" ||
		!slices.Contains(p.Lent, tool) {
		t.Errorf("the plan with a fallback is %+v", p)
	}
}

// lost wants what follows a run to say that its pod met with fate, and nothing to have changed.
func (w tenant) lost(o outcome, fate string) {
	w.Helper()
	o.exits(82).says(fate, "are lost", "nothing here was changed")
	if record := w.record("last"); record.State != ferry.Failed || record.Error == nil || !strings.Contains(record.Error.Message, fate) {
		w.Errorf("the record says %s, %v", record.State, record.Error)
	}
	w.ferry("diff").exits(2).says("has no result", fate)
	w.collectsAll()
}

func TestAPodThatEndsSaysWhatWasLost(t *testing.T) {
	const edit = "echo new >file"
	together(t, map[string]func(*testing.T){
		"deleted": func(t *testing.T) {
			w := newTenant(t, nesting)
			w.untouched(func() {
				p := w.pause(edit)
				w.admin("delete", "pod", w.podOf("last"), "--wait=false")
				w.lost(p.waitWithInputOpen(), "was deleted")
			})
		},
		"evicted": func(t *testing.T) {
			w := newTenant(t, nesting)
			w.untouched(func() {
				p := w.pause(edit)
				// Something has to hold the pod, or its status may be gone before it is read.
				pod := w.podOf("last")
				w.admin("patch", "pod", pod, `--patch={"metadata": {"finalizers": ["example.com/test"]}}`)
				w.check(w.Evict(pod))
				o := p.waitWithInputOpen()
				w.admin("patch", "pod", pod, "--type=merge", `--patch={"metadata": {"finalizers": null}}`)
				w.lost(o, "was evicted")
			})
		},
		"forgotten": func(t *testing.T) {
			w := newTenant(t, nesting, "deadline = '1h'")
			w.untouched(func() {
				w.run(edit, "-d").exits(0)
				if seconds := w.podField("last")("spec.activeDeadlineSeconds"); seconds != "3600" {
					t.Errorf("the deadline is %s", seconds)
				}
				w.admin("patch", "pod", w.podOf("last"), `--patch={"spec": {"activeDeadlineSeconds": 1}}`)
				w.admin("wait", "pod", w.podOf("last"), "--for=jsonpath={.status.phase}=Failed", "--timeout=2m")
				w.lost(w.ferry("wait"), "reached its deadline")
			})
		},
	})
}

func TestAKillForMemoryInAPodIsToldAndLosesNothing(t *testing.T) {
	killedBy := func(script string) func(*testing.T) {
		return func(t *testing.T) {
			w := newTenant(t, nesting)
			w.run("echo new >file; "+script, "--memory", "40M").exits(137).says("memory")
			w.has("file", "new\n")
			if !w.record("last").OutOfMemory {
				t.Error("the record does not say so")
			}
		}
	}
	together(t, map[string]func(*testing.T){
		"the command": killedBy("exec tail /dev/zero"),
		// Init is then the largest process. With cgroup v2, every kill takes the container.
		"its container": killedBy("exec cat /dev/zero >/dev/shm/full"),
	})
}

func TestAClusterFallsBackToTheFleetOnlyBeforeTheStart(t *testing.T) {
	t.Parallel()
	w := newTenant(t, nesting, "[clusters.full]", "node_selector = { pool = 'none' }")
	w.newNode("far")
	w.run("echo new >file", "--on", "full,any").exits(0).says("passed over full: the pod is unschedulable", "running on far instead")
	w.has("file", "new\n")
	w.leftNoPod()

	p := w.pause("true", "--on", "k8s://,any")
	w.admin("delete", "pod", w.podOf("last"), "--wait=false")
	p.waitWithInputOpen().exits(82).prints("").says("was deleted")
	if runs := w.globOnNode("node/runs/*"); len(runs) != 1 {
		t.Errorf("the fleet has had the runs %q", runs)
	}
}
