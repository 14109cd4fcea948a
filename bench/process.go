//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// children lists this process's children, adopted ones too.
func children() []string { return childrenOf("self") }

func childrenOf(pid string) (pids []string) {
	threads, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, thread := range threads {
		list, _ := os.ReadFile(thread) // it may have ended since
		pids = append(pids, strings.Fields(string(list))...)
	}
	return pids
}

func programOf(pid string) string {
	name, _ := os.ReadFile("/proc/" + pid + "/comm")
	return strings.TrimSpace(string(name))
}

// reap reports whether a child has ended, and accounts for it if so.
func (l *lab) reap(pid string) bool {
	number, err := strconv.Atoi(pid)
	must(err)
	var usage syscall.Rusage
	ended, err := syscall.Wait4(number, nil, syscall.WNOHANG, &usage)
	l.account(&usage)
	return ended == number || err != nil
}
