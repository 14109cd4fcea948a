//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/ferry/ferry/internal/testbed/sshbed"
)

func overSSH(l *lab) {
	_, err := exec.LookPath("rsync")
	if err == nil {
		err = sshbed.Check()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench: the ssh part is skipped:", err)
		return
	}
	goroot, few, many := l.goroot(), l.generated(100), l.generated(78_000)
	l.serving = true
	node, err := sshbed.Start(sshbed.Options{})
	must(err)
	defer func() { _ = node.Close() }()
	config := l.path("ssh_config")
	l.write(config, node.SSHConfig("node"))
	l.write(l.path("home/.config/ferry/config.toml"), fmt.Sprintf("[nodes.node]\nssh = \"node\"\nssh_config = %q\n", config))
	l.env = append(l.env, "FERRY_NODE="+l.path("ferry-node"))

	// rsync gets its best case: a shared connection, and no .git to compare.
	ssh := fmt.Sprintf("ssh -F %s -o ControlMaster=auto -o ControlPersist=300 -o ControlPath=%s", config, l.path("master"))
	rsync := fmt.Sprintf(`rsync -a --no-o --no-g --delete --exclude=/.git -e '%[1]s' ./ node:copy/
		%[1]s node 'cd copy && %[2]s'
		rsync -a --no-o --no-g --delete --exclude=/.git -e '%[1]s' node:copy/ ./`, ssh, warmScript)
	contestants := []func() time.Duration{l.warmTrip(goroot), roundTrip(goroot, func() time.Duration {
		_, took := l.run(goroot, "sh", "-ec", rsync)
		return took
	})}
	medians(1, contestants...)
	l.run(l.dir, "sync")
	times := medians(l.rounds, contestants...)
	r := ratio(times[1], times[0])
	row("warm trip over SSH, GOROOT", ms(times[0]), ms(times[1])+" `rsync`, `ssh`, `rsync`", fmt.Sprintf("%.1f× as fast", r), "at least 5×", r >= 5)

	const delay = 50 * time.Millisecond
	for _, t := range []struct{ name, dir string }{{"100 files", few}, {"78,000 files", many}} {
		delayed := func(by time.Duration) func() time.Duration {
			return func() time.Duration {
				node.SetDelay(by)
				return l.warmTrip(t.dir)()
			}
		}
		delayed(0)()
		l.run(l.dir, "sync")
		times := medians(l.rounds, delayed(delay), delayed(0))
		trips := ratio(times[0]-times[1], delay)
		row("warm trip over SSH with 50 ms of delay, "+t.name, ms(times[0]), ms(times[1])+" with none", fmt.Sprintf("%.1f round trips more", trips), "at most 4", trips <= 4)
	}
}
