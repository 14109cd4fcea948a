//go:build linux

package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/testbed/sshbed"
)

// An sshNode is the machine that every contestant calls "node".
type sshNode struct {
	*sshbed.Node
	// ssh is the command by which peers reach it, on a shared connection.
	ssh string
	// counted is how much of what the relay has carried is accounted for.
	counted int64
}

// traffic counts the bytes on the wire, both ways, since it was last called.
func (n *sshNode) traffic() int64 {
	before := n.counted
	n.counted = n.Carried()
	return n.counted - before
}

// startNode starts an SSH server, and makes it the one node in ferry's config.
func (l *lab) startNode() *sshNode {
	need(sshbed.Check())
	node, err := sshbed.Start(sshbed.Options{})
	must(err)
	l.cleanup(func() { must(node.Close()) })
	config := l.path("ssh_config")
	l.write(config, node.SSHConfig("node"))
	l.configure(fmt.Sprintf("[nodes.node]\nssh = \"node\"\nssh_config = %q\n", config))
	l.busy = func() bool {
		return slices.ContainsFunc(node.Pids(), func(pid int) bool {
			program := programOf(strconv.Itoa(pid))
			return program != "sshd" && program != "sh" && !strings.HasPrefix(program, "mutagen")
		})
	}
	ssh := fmt.Sprintf("ssh -F %s -o ControlMaster=auto -o ControlPersist=600 -o ControlPath=%s", config, l.path("master"))
	return &sshNode{Node: node, ssh: ssh}
}
