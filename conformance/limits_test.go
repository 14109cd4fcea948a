//go:build linux

package conformance

import (
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/state"
)

func needsSmallInit(t *testing.T) {
	if race != "" {
		t.Skip("with the race detector, init alone is over the limit")
	}
}

func TestAKillForMemoryIsReportedAsOne(t *testing.T) {
	needsSmallInit(t)
	on(t, func(w *world) {
		w.commit("touch file")
		w.run("echo before >file; exec tail /dev/zero", "--memory", "32MiB").exits(137).says("more memory", "--memory")
		w.has("file", "before\n")
		if !w.record("last").OutOfMemory {
			w.Error("the record does not say so")
		}
		if w.run("kill -9 $$", "--memory", "32MiB").exits(137); w.record("last").OutOfMemory {
			w.Error("another kill was taken for one")
		}
	}, asRoot, inDocker, inPodman, onVolume)
}

func TestManySmallProcessesAreKilledForMemoryBeforeInit(t *testing.T) {
	needsSmallInit(t)
	on(t, func(w *world) {
		w.commit("touch file")
		// Each takes its megabyte and waits for a reader, until one of them is killed.
		w.run(`mkfifo /tmp/pipe; exec 3<>/tmp/pipe; for i in $(seq 40); do (dd if=/dev/zero bs=1M >&3 || kill $$) & done; wait`,
			"--memory", "24MiB")
		if r := w.record("last"); !r.OutOfMemory || r.ExitCode == nil {
			w.Errorf("the record is %+v", r)
		}
	}, asRoot)
}

func TestASandboxThatIsFullOfProcessesStillEndsWell(t *testing.T) {
	on(t, func(w *world) {
		w.commit("touch file")
		o := w.run("for i in $(seq 100); do sleep 1000 & echo $i >file; done", "--pids", "30").says("fork")
		if count := len(strings.TrimSpace(w.sh("cat file"))); o.code == 0 || count != 2 || w.sh("cat file") >= "30" {
			w.Errorf("exit %d after starting %s", o.code, w.sh("cat file"))
		}
	}, asRoot, inDocker, inPodman)
}

func TestCPUsSetsAQuota(t *testing.T) {
	const read = `cat cpu.cfs_quota_us cpu.cfs_period_us 2>/dev/null | xargs | grep . || cat cpu.max`
	on(t, func(w *world) {
		w.commit("touch file")
		if w.engine != nil {
			w.run("cd /sys/fs/cgroup; cd cpu 2>/dev/null || :; "+read, "--cpus", "0.5").exits(0).prints("50000 100000\n")
			return
		}
		p := w.pause(`grep -E '^0::/.*ferry|[:,]cpu[:,]' /proc/self/cgroup | cut -d: -f3 >~/cgroup`, "--cpus", "0.5")
		dir := strings.TrimSpace(w.sh("cd /sys/fs/cgroup; cd cpu 2>/dev/null || :; cd .$(cat " + w.nodeDir + "/" + everyWorkspace +
			"/home/cgroup); pwd"))
		w.start("sh", "-c", "cd "+dir+"; "+read).wait().prints("50000 100000\n")
		p.wait().exits(0)
		w.eventually("the cgroup is gone", func() bool { return !state.Exists(dir) })
	}, asRoot, inDocker, inPodman)
}

func TestPromise5ALimitThatCannotBeEnforcedIsRefused(t *testing.T) {
	on(t, func(w *world) {
		if w.uid == 0 {
			w.Skip("skipped: needs root, to become a user who has no cgroup")
		}
		w.commit("touch file")
		for _, flag := range []string{"--memory=1G", "--cpus=1", "--pids=100"} {
			w.run("touch ran", flag).exits(84).says(strings.Split(flag, "=")[0]+" cannot be enforced", "hint:")
		}
		w.lacks("ran")
	}, asUser, inRootlessDocker, inRootlessPodman)
}
