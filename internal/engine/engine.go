// Package engine drives Docker and Podman through the user's own command, which
// carries their contexts and logins. Home and the node both use it.
//
// What is slow to ask is remembered in the state folder, under engines/:
//
//	owner        the label on all that this state folder has made
//	bases-KEY    the ids of the images that one was built on
//	built-KEY    the name of an image that was built, with the time of its last use
//	engine-KEY   what an engine can do, and how it is reached
//	features     locked while the devcontainer CLI runs
//	image-KEY    who an image's user is
//	lasting-RUN  the name of a container on a Volume that is kept when it stops
//	making-KEY   locked while an image is pulled or built, and has the build's files
//	program-KEY  whether an image has a program
//	surveys      locked while a container is there only to be looked at
//	volume-KEY   marks an engine that has a Volume, and is the lock on making one
package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// An Engine is one way to a Docker or Podman that has answered.
type Engine struct {
	// Kind is protocol.Docker or protocol.Podman, and the program's name.
	Kind string
	// Env has the variables that lead the program to this engine.
	Env []string
	Facts

	stateDir string
	// factsFile is the file that Facts came from.
	factsFile string
	// onVolume says that containers are made for a Volume's node, and not for this machine's.
	onVolume bool
}

// variables are those by which the programs find an engine.
var variables = []string{
	"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY",
	"CONTAINER_HOST", "CONTAINER_CONNECTION", "CONTAINER_SSHKEY", "CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF",
	"CONTAINERS_REGISTRIES_CONF",
}

func leadsToEngine(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains(variables, name)
}

// environment returns this process's variables for finding an engine.
func environment() []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(os.Environ())), func(variable string) bool { return !leadsToEngine(variable) })
}

// Command prepares the engine's program.
func (e *Engine) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, e.Kind, args...)
	cmd.Env = slices.Concat(slices.DeleteFunc(os.Environ(), leadsToEngine), e.Env)
	cmd.Dir = "/"
	cmd.WaitDelay = time.Second
	return cmd
}

// callLimit bounds a call, so that an engine that hangs is an error.
const callLimit = 2 * time.Minute

// Call returns what the program printed. If that fails, the error is its complaint.
func (e *Engine) Call(ctx context.Context, args ...string) (string, error) {
	return e.Feed(ctx, nil, args...)
}

// Feed is Call with input.
func (e *Engine) Feed(ctx context.Context, input io.Reader, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, callLimit, fmt.Errorf("`%s %s` gave no answer in %v", e.Kind, args[0], callLimit))
	defer cancel()
	cmd := e.Command(ctx, args...)
	var stderr strings.Builder
	cmd.Stdin = input
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err == nil {
		return string(out), nil
	}
	if said := Complaint(stderr.String()); said != "" {
		err = complaintError(said)
	}
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	return "", err
}

// A complaintError is what the engine's program printed when it failed.
type complaintError string

func (c complaintError) Error() string { return string(c) }

// says reports whether err is a complaint of the engine's that has one of phrases, in any letter case.
func says(err error, phrases ...string) bool {
	complaint, ok := errors.AsType[complaintError](err)
	said := strings.ToLower(string(complaint))
	return ok && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(said, strings.ToLower(phrase)) })
}

// Complaint returns the line of the program's stderr that says what went wrong.
func Complaint(stderr string) (said string) {
	for line := range strings.Lines(stderr) {
		line = strings.TrimSpace(line)
		if line == "" || strings.Contains(line, " --help'") || strings.HasPrefix(line, "errors pretty printing") {
			continue
		}
		said = line
		for _, prefix := range []string{"docker: ", "Error response from daemon: ", "Error: ", "ERROR: "} {
			said = strings.TrimPrefix(said, prefix)
		}
	}
	return said
}

func (e *Engine) noAnswer(err error) error {
	hint := "start it, and check that this user may use it: " + e.Kind + " info"
	return fault.New(fault.Uncontained, "%s does not answer: %w", e.Kind, err).WithHint("%s", hint)
}

func folder(stateDir string) string { return filepath.Join(stateDir, "engines") }

// Owner returns the name that sets this state folder's containers apart from
// all others', on any machine.
func (e *Engine) Owner() (string, error) {
	link := filepath.Join(folder(e.stateDir), "owner")
	if owner, err := os.Readlink(link); err == nil {
		return owner, nil
	}
	// Of many that make a symlink at once, one wins.
	_ = os.Symlink(strings.ToLower(rand.Text()[:12]), link)
	if err := state.SyncDir(folder(e.stateDir)); err != nil {
		return "", err
	}
	return os.Readlink(link)
}
