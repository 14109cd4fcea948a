//go:build linux

package docker

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

const (
	// trustInContainer is where a container has the proxy's certificates. A mount point under /dev stays out of a build's layers.
	trustInContainer = "/dev/ferry-ca-bundle.pem"
	// containerFile describes a container. It lies in the container's bundle, where the engine also calls runc.
	containerFile = "config.json"
)

// Runtime becomes the node's runc, once it has fitted the container or the process that args describe.
func Runtime(args []string) error {
	f := fitting{trust: trustVariables(), command: commandIDs(), oomScore: ownOOMScore()}
	for i := 1; i < len(args); i++ {
		var err error
		switch args[i-1] {
		case "--bundle":
			err = rewrite(filepath.Join(args[i], containerFile), f.container)
		case "--process":
			err = rewrite(args[i], f.furtherProcess)
		}
		if err != nil {
			return err
		}
	}
	runc, err := exec.LookPath("runc")
	if err != nil {
		return err
	}
	return syscall.Exec(runc, append([]string{runc}, args...), os.Environ())
}

// A fitting has what containers must be told of the sandbox.
type fitting struct {
	trust    []string
	command  control.Owner
	oomScore int
}

// container takes away what the sandbox cannot give: cgroups, and a sysfs, which would describe the node. The container gets
// the sandbox's own /sys instead.
func (f fitting) container(container object) error {
	linux, process := get[object](container, "linux"), get[object](container, "process")
	if linux == nil || process == nil {
		return errors.New("the container has no process for Linux")
	}
	isCgroup := func(o object) bool { return o.is("cgroup") || o.is("cgroup2") }
	delete(linux, "cgroupsPath")
	delete(linux, "resources")
	set(linux, "namespaces", slices.DeleteFunc(get[[]object](linux, "namespaces"), isCgroup))
	// A privileged container comes with no masks.
	set(linux, "maskedPaths", append(get[[]string](linux, "maskedPaths"), keysFile))
	set(container, "linux", linux)

	mounts := slices.DeleteFunc(get[[]object](container, "mounts"), isCgroup)
	if i := slices.IndexFunc(mounts, func(m object) bool { return m.is("sysfs") }); i >= 0 {
		mounts[i] = readOnlyBind("/sys", "/sys")
	}
	if len(f.trust) > 0 {
		_, bundle, _ := strings.Cut(f.trust[0], "=")
		mounts = append(mounts, readOnlyBind(bundle, trustInContainer))
	}
	for _, mount := range mounts {
		keepLockedFlags(mount)
	}
	set(container, "mounts", mounts)

	f.process(process)
	if shared := f.user(process, mounts); len(shared) > 0 {
		f.handOverAtEnd(container, shared)
	}
	set(container, "process", process)
	return nil
}

// furtherProcess fits one of `docker exec`.
func (f fitting) furtherProcess(process object) error {
	container, _ := read(containerFile) // without it, the process counts as having no mounts
	f.process(process)
	f.user(process, get[[]object](container, "mounts"))
	return nil
}

func (f fitting) process(process object) {
	env := get[[]string](process, "env")
	for _, variable := range f.trust {
		if name, _, _ := strings.Cut(variable, "="); sys.Getenv(env, name) == "" {
			env = append(env, name+"="+trustInContainer)
		}
	}
	set(process, "env", env)
	lowerLimits(process)
	// Only the node's root may shield a process from the OOM killer more than the engine is. Older engines ask for that.
	if get[int](process, "oomScoreAdj") < f.oomScore {
		set(process, "oomScoreAdj", f.oomScore)
	}
}

// ownOOMScore returns how much sooner than others the engine is killed when memory runs out.
func ownOOMScore() int {
	text, _ := os.ReadFile("/proc/self/oom_score_adj")
	score, _ := strconv.Atoi(strings.TrimSpace(string(text))) // 0 is the kernel's default
	return score
}

// lowerLimits cuts a process's --ulimit down to the engine's own, which only the node's root could raise.
func lowerLimits(process object) {
	kinds := map[string]int{"RLIMIT_MEMLOCK": unix.RLIMIT_MEMLOCK, "RLIMIT_NOFILE": unix.RLIMIT_NOFILE, "RLIMIT_NPROC": unix.RLIMIT_NPROC}
	limits := get[[]object](process, "rlimits")
	for _, limit := range limits {
		var own unix.Rlimit
		if kind, ok := kinds[get[string](limit, "type")]; ok && unix.Getrlimit(kind, &own) == nil {
			set(limit, "soft", min(get[uint64](limit, "soft"), own.Max))
			set(limit, "hard", min(get[uint64](limit, "hard"), own.Max))
		}
	}
	set(process, "rlimits", limits)
}

func hasOption(mount object, option string) bool {
	return slices.Contains(get[[]string](mount, "options"), option)
}

// isReadOnly knows the recursive kind too, which `:ro` means since Docker 25.
func isReadOnly(mount object) bool { return hasOption(mount, "ro") || hasOption(mount, "rro") }

// keepLockedFlags names the flags that a read-only bind's source has. The kernel refuses a remount that would drop them.
// The recursive kind needs no remount.
func keepLockedFlags(mount object) {
	var source unix.Statfs_t
	if !mount.is("bind") || !hasOption(mount, "ro") || unix.Statfs(get[string](mount, "source"), &source) != nil {
		return
	}
	options := get[[]string](mount, "options")
	for flag, option := range map[int64]string{unix.ST_NOSUID: "nosuid", unix.ST_NODEV: "nodev", unix.ST_NOEXEC: "noexec"} {
		if source.Flags&flag != 0 {
			options = append(options, option)
		}
	}
	set(mount, "options", options)
}

func readOnlyBind(source, destination string) object {
	mount := object{}
	set(mount, "type", "bind")
	set(mount, "source", source)
	set(mount, "destination", destination)
	set(mount, "options", []string{"rbind", "ro"})
	return mount
}
