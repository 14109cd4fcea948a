//go:build linux

package conformance

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

// A rig is two made-up GPUs with their driver. Only the processes of a mount namespace that has run its script see them.
type rig struct {
	dir string
	// gpus are the paths of their devices, each with its newline. Claims hold for the whole machine, so each rig has its own numbers.
	gpus   [2]string
	script string
}

// rigFiles makes devices that are /dev/zero by other names, and the driver. It puts the program that uses them in $PROJECT.
const rigFiles = `
mkdir -p dev/pts dev/shm etc/cdi lib
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev/
ln -s pts/ptmx dev/ptmx
for name in ctl -uvm $FIRST $SECOND; do mknod -m 666 dev/nvidia$name c 1 5; done
mknod -m 600 render c 1 5
mknod -m 444 nvidia-cap$SECOND c 1 5
gcc -shared -fPIC -Wl,-soname,libcuda.so.1 -o lib/libcuda.so.999.1 "$SOURCE/driver.c"
gcc -o "$PROJECT/query" "$SOURCE/query.c" lib/libcuda.so.999.1
ln -s libcuda.so.999.1 lib/libcuda.so.1
cp "$PROJECT/query" nvidia-smi
mkdir "$PROJECT/stubs"
echo 'int print_gpus(void) { return 34; }' | gcc -shared -fPIC -o "$PROJECT/stubs/libcuda.so.1" -xc -
mount -t tmpfs cache /var/cache
/sbin/ldconfig -X -C etc/ld.so.cache "$PWD/lib"
chmod -R a+rX .`

// rigSpec has what real ones have: a device for graphics that is closed to most users, and a part of MIG's, which all may only read.
const rigSpec = `kind: nvidia.com/gpu
devices:
  - name: "0"
    containerEdits:
      deviceNodes:
        - {path: /dev/nvidia$FIRST, hostPath: $RIG/dev/nvidia$FIRST}
        - {path: /dev/dri/renderD128, hostPath: $RIG/render}
  - name: "1:0"
    containerEdits:
      deviceNodes:
        - {path: /dev/nvidia$SECOND, hostPath: $RIG/dev/nvidia$SECOND}
        - {path: /dev/nvidia-caps/nvidia-cap$SECOND, hostPath: $RIG/nvidia-cap$SECOND}
containerEdits:
  env: [FROM_SPEC=yes]
  deviceNodes: [{path: /dev/nvidiactl, hostPath: $RIG/dev/nvidiactl}, {path: /dev/nvidia-uvm, hostPath: $RIG/dev/nvidia-uvm}]
  mounts:
    - {hostPath: $RIG/lib/libcuda.so.999.1, containerPath: /usr/lib/driver/libcuda.so.999.1}
    - {hostPath: $RIG/nvidia-smi, containerPath: /usr/bin/nvidia-smi}
`

// newRig also commits ./query, which prints the GPUs that it can use. Without CDI, the devices are in /dev.
func (w *world) newRig(byCDI bool) rig {
	w.Helper()
	if os.Geteuid() != 0 {
		testbed.Missing(w, "root")
	}
	testbed.Program(w, "gcc")
	dir, err := os.MkdirTemp("", "rig")
	w.check(err)
	w.Cleanup(func() { w.check(os.RemoveAll(dir)) })
	source, err := filepath.Abs("testdata/gpu")
	w.check(err)
	number := 1e8 + rand.N(int(8e8))
	values := map[string]string{
		"FIRST": strconv.Itoa(number), "SECOND": strconv.Itoa(number + 1), "RIG": dir, "SOURCE": source, "PROJECT": w.dir,
	}
	build := exec.Command(testbed.Program(w, "unshare"), "-m", "sh", "-ec", rigFiles)
	build.Dir = dir
	build.Env = []string{"PATH=/usr/bin:/bin"}
	for name, value := range values {
		build.Env = append(build.Env, name+"="+value)
	}
	if out, err := build.CombinedOutput(); err != nil {
		w.Fatalf("making GPUs: %v\n%s", err, out)
	}
	w.commit("")
	r := rig{dir: dir, gpus: [2]string{"/dev/nvidia" + values["FIRST"] + "\n", "/dev/nvidia" + values["SECOND"] + "\n"}}
	r.script = fmt.Sprintf("mount -t overlay -o lowerdir=%s/etc:/etc overlay /etc\n", dir)
	if byCDI {
		spec := os.Expand(rigSpec, func(name string) string { return values[name] })
		w.check(os.WriteFile(dir+"/etc/cdi/made-up.yaml", []byte(spec), 0o644))
		w.check(os.Remove(dir + "/etc/ld.so.cache"))
	} else {
		r.script += fmt.Sprintf("mount --bind /dev/pts %[1]s/dev/pts; mount --rbind %[1]s/dev /dev\n", dir)
	}
	return r
}

// having returns the world on a machine that has the rig.
func (w *world) having(r rig) *world {
	there := w.with()
	become := fmt.Sprintf(`exec setpriv --clear-groups --reuid=%d --regid=%[1]d "$@"`, w.uid)
	there.wrapper = []string{testbed.Program(w, "unshare"), "-m", "sh", "-ec", r.script + become, "sh"}
	there.uid = 0
	return there
}

// installIn gives a node the rig, before anyone has logged in.
func (w *world) installIn(node *sshbed.Node, r rig) {
	w.Helper()
	install := exec.Command(testbed.Program(w, "nsenter"), "-m", "-t", strconv.Itoa(node.Pids()[0]), "sh", "-ec",
		"cp /etc/passwd /etc/group "+r.dir+"/etc/\n"+r.script)
	if out, err := install.CombinedOutput(); err != nil {
		w.Fatalf("installing GPUs: %v\n%s", err, out)
	}
}

// hasNoGPU is a script that fails if it sees a device of the driver's.
const hasNoGPU = `test "$(echo /dev/nvidia*)" = "/dev/nvidia*"`

// hasRoomToShare is a script that fails unless /dev/shm takes more than 1 GiB. PyTorch's workers pass their batches through it.
const hasRoomToShare = `set -- $(df -Pk /dev/shm | tail -n 1); test "$2" -gt 1048576`

func TestEachRunHasItsOwnGPU(t *testing.T) {
	on(t, func(w *world) {
		r := w.newRig(true)
		w.run("true", "--gpu", "1").exits(80).says("the node has no GPU")
		w = w.having(r)
		// The driver is found whatever a command makes of the search path, and the set-up and the check have the GPU too.
		const report = `{ ./query; nvidia-smi; echo "$FROM_SPEC ${CUDA_VISIBLE_DEVICES-unset}"; } >first`
		first := w.with("CUDA_VISIBLE_DEVICES=7").pause(report,
			"--gpu", "1", "-e", "CUDA_VISIBLE_DEVICES", "-e", "LD_LIBRARY_PATH=/nowhere:/workspace/stubs/",
			"--setup", "./query", "--check", "./query", "--name", "first")
		script := "./query"
		if !w.offers(builtInSandbox) {
			script = "env -i ./query"
		}
		w.run(script+"; "+hasRoomToShare, "--gpu", "1").exits(0).prints(r.gpus[1])
		if loosened := w.record("last").Loosened; !slices.Equal(loosened, []string{"--gpu"}) {
			w.Errorf("loosened is %q", loosened)
		}
		first.wait().exits(0).says("CUDA_VISIBLE_DEVICES is left out")
		if check := w.sh("ferry show first | grep ^check"); !strings.HasSuffix(check, "exit code 0\n") {
			w.Errorf("the check did not pass:\n%s", check)
		}
		w.has("first", r.gpus[0]+r.gpus[0]+"yes unset\n")
		w.run(hasNoGPU).exits(0)
	}, asRoot, asUser, inDocker, inRootlessPodman)
}

func TestGPUsWithoutCDI(t *testing.T) {
	on(t, func(w *world) {
		r := w.newRig(false)
		w = w.having(r)
		w.run("./query", "--gpu", "all").exits(0).prints(r.gpus[0] + r.gpus[1])
		w.run("true", "--gpu", "3").exits(80).says("asks for 3 GPUs, and the node has 2")
		w.run("true", "--gpu", "0,1").exits(2).says("is no number of GPUs")
		w.run("true", "--gpu", "1", "--sandbox", "none").exits(84).says("cannot be kept from the other GPUs")
		w.run("./query", "--gpu", "all", "--sandbox", "none").exits(0).prints(r.gpus[0] + r.gpus[1])

		// What goes on from a run has its GPU.
		w.run("touch made", "--gpu", "1", "--hold", "--name", "held").exits(0)
		w.ferry("exec", "held", "--", "./query").exits(0).prints(r.gpus[0])
		w.run("./query", "--from", "held", "--hold").exits(0).prints(r.gpus[0])

		// A fork has one of its own, or is not made.
		w.ferry("session", "up", "one", "--gpu", "1").exits(0)
		w.ferry("session", "fork", "one", "two").exits(0)
		w.ferry("exec", "one", "-e", "CUDA_VISIBLE_DEVICES=1", "--", "sh", "-c", "./query; printf %s $CUDA_VISIBLE_DEVICES").
			exits(0).prints(r.gpus[0]).says("CUDA_VISIBLE_DEVICES is left out")
		w.ferry("exec", "two", "--", "./query").exits(0).prints(r.gpus[1])
		w.ferry("session", "fork", "one", "three").exits(80).says("too few free GPUs")
		w.ferry("session", "up", "one").exits(2).says("other settings")
		if said := w.ferry("doctor").stdout; !strings.Contains(said, "2 × NVIDIA GPU, 0 free") {
			w.Errorf("doctor says:\n%s", said)
		}
		w.sh("ferry session down one; ferry session down two")

		w.sh(`printf '[run]\ngpu = 1\n' >.ferry.toml`)
		w.run(hasNoGPU).exits(0).says("ferry trust")
		w.ferry("trust").exits(0)
		w.run("./query").exits(0).prints(r.gpus[0])
		w.run(hasNoGPU, "--gpu", "0").exits(0)
	}, asUser)
}

func TestAContainerHasItsGPUWithoutCDI(t *testing.T) {
	on(t, func(w *world) {
		r := w.newRig(false)
		w.having(r).run("./query; env -i ./query", "--gpu", "1").exits(0).prints(r.gpus[0] + r.gpus[0])
	}, inPodman)
}

func TestAGPUThatNotEveryUserMayOpen(t *testing.T) {
	on(t, func(w *world) {
		r := w.newRig(true)
		w = w.having(r)
		device := r.dir + "/dev/nvidiactl"
		w.check(os.Chmod(device, 0o660))
		w.run("touch ran", "--gpu", "1").exits(84).says("could not use its GPU", "/dev/nvidiactl: permission denied")
		w.lacks("ran")
		const video = 44
		w.check(os.Chown(device, 0, video))
		w.run("./query", "--gpu", "all").exits(0).prints(r.gpus[0] + r.gpus[1])
	}, asRoot, inDockerAsRoot, inPodman)
}

func TestPlacementByGPUs(t *testing.T) {
	w := fleetWorld(t)
	r := w.newRig(false)
	w.newNode("plain")
	node := w.bootNode(sshbed.Options{})
	w.installIn(node, r)
	big := w.addNode("big", node)
	// Another home uses the same machine, with another state folder there.
	colleague := newWorld(t, noNodes)
	colleague.commit("cp " + w.dir + "/query .")
	colleague.addNode("big", node)
	free := func() int { return w.fleet()["big"].FreeGPUs }

	w.run("true", "--gpu", "1", "--on", "plain").exits(80).says("plain: the node has no GPU")
	other := colleague.pause("./query >mine", "--gpu", "1")
	if nodes := w.fleet(); len(nodes["big"].GPUs) != 2 || nodes["big"].FreeGPUs != 1 || len(nodes["plain"].GPUs) != 0 {
		w.Errorf("the nodes are %+v", nodes)
	}
	if table := w.ferry("nodes").stdout; !strings.Contains(table, "2 × NVIDIA GPU, 1 free") {
		w.Errorf("the table is:\n%s", table)
	}

	// Three attempts take turns on the one GPU that is left, and none goes to the node that has none.
	w.run(`test "$(./query)" = `+r.gpus[1], "-n", "3", "--gpu", "1", "--name", "try").exits(0)
	for _, name := range []string{"try-1", "try-2", "try-3"} {
		if run := w.record(name); run.Node != "big" || run.ExitCode == nil || *run.ExitCode != 0 {
			w.Errorf("%s: %+v", name, run)
		}
	}

	// A run that waits for GPUs holds up none that needs none, and starts when the supervisor that has one is killed.
	waiting := w.start(runArgs("./query", []string{"--gpu", "all"})...)
	w.eventually("the run stands in line", func() bool {
		tickets, _ := filepath.Glob(w.stateDir + "/lines/*/*")
		return len(tickets) > 0
	})
	w.run("true").exits(0)
	for _, pid := range big.processes("supervise") {
		if args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.Contains(string(args), filepath.Base(colleague.base)) {
			w.check(syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	waiting.wait().exits(0).prints(r.gpus[0] + r.gpus[1]).says("too few free GPUs")
	other.wait().exits(82)
	colleague.has("mine", r.gpus[0])
	if free() != 2 {
		w.Errorf("%d are free at the end", free())
	}
}

func TestGPUsInAPod(t *testing.T) {
	// No device plugin stands behind either resource. ferry knows which device NVIDIA's should bring, and not the other's.
	offer := func(w tenant, resource string) {
		node := strings.TrimSpace(w.admin("get", "nodes", "--output=name"))
		w.admin("patch", node, "--subresource=status", "--type=merge", "--patch",
			fmt.Sprintf(`{"status": {"capacity": {%q: "2"}, "allocatable": {%[1]q: "2"}}}`, resource))
	}
	together(t, map[string]func(*testing.T){
		"limits": func(t *testing.T) {
			w := newTenant(t, nesting, "gpu_resource = 'example.com/gpu'")
			w.run("true", "--gpu", "all").exits(84).says("--gpu all", "give the number")
			offer(w, "example.com/gpu")
			first := w.pause(`test -z "$NVIDIA_VISIBLE_DEVICES" || exit; `+hasRoomToShare, "--gpu", "2", "--name", "first")
			field := w.podField("first")
			if limits := field("spec.containers.0.resources.limits"); !strings.Contains(limits, `"example.com/gpu":"2"`) {
				w.Errorf("the command's limits are %s", limits)
			}
			if own := field("spec.containers.1"); strings.Contains(own, "example.com/gpu") || !strings.Contains(own, `"void"`) {
				w.Errorf("ferry's own container is %s", own)
			}
			w.run("true", "--gpu", "1").exits(80).says("Insufficient example.com/gpu")
			first.wait().exits(0)
		},
		"no device": func(t *testing.T) {
			w := newTenant(t, nesting)
			offer(w, "nvidia.com/gpu")
			w.run("touch ran", "--gpu", "1").exits(84).says("could not use its GPU", "/dev/nvidiactl", "runtime_class")
			w.lacks("ran")
			w.leftNoPod()
		},
	})
}

func TestAnOldNodeProgramNeverRunsWithoutTheGPU(t *testing.T) {
	on(t, func(w *world) {
		w.commit("echo old >file")
		old := w.with()
		old.installRelease()
		w.with("FERRY_NODE="+w.base+"/bin/ferry-node").run("touch ran", "--gpu", "1").exits(80).says("does not know --gpu")
		w.lacks("ran")
	}, asUser)
}

func TestAGPUBesideADockerEngine(t *testing.T) {
	on(t, func(w *world) {
		testbed.Program(w, "dockerd")
		r := w.newRig(true)
		w.having(r).run("docker info >/dev/null; ./query", "--gpu", "1", "--docker").exits(0).prints(r.gpus[0])
	}, asRoot)
}
