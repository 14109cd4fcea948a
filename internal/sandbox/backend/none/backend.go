//go:build linux

package none

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/cgroup"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// Serves reports whether the user has asked for no sandbox.
func (Kind) Serves(r sandbox.Request) bool { return r.Spec.Kind == protocol.NoSandbox }

// NewBackend refuses what needs a container, and limits that cannot be enforced.
func (Kind) NewBackend(_ context.Context, r sandbox.Request) (sandbox.Backend, error) {
	// Without a sandbox, the command has sudo and the network anyway.
	r.Spec.AllowSudo = false
	r.Spec.Direct = false
	if err := r.RefuseContainerFlags(); err != nil {
		return nil, err
	}
	limits, err := cgroup.Find(r.Spec)
	if err != nil {
		return nil, err
	}
	return &backend{spec: r.Spec, limits: limits}, nil
}

type backend struct {
	spec   protocol.Sandbox
	limits cgroup.Confiner
}

func (b *backend) Traits() sandbox.Traits {
	return sandbox.Traits{
		Info: protocol.SandboxInfo{Kind: protocol.NoSandbox, Advisory: true, Loosened: b.spec.Loosened()},
		Key:  protocol.NoSandbox, Host: sandbox.Self(), Inside: sandbox.Self(),
	}
}

func (b *backend) Close() {}

func (b *backend) Start(config sandbox.Config) (*sandbox.Sandbox, error) {
	ferryDir := sandbox.InitFolder(config.Scratch)
	if err := makeLinks(config, ferryDir); err != nil {
		return nil, fault.From(err, fault.Uncontained)
	}
	first, err := startInit(ferryDir, config.Home, b.limits)
	if err != nil {
		return nil, fault.From(err, fault.Uncontained)
	}
	real := realPaths{protocol.WorkspaceDir: config.Workspace, control.FerryDir: ferryDir}
	return sandbox.New(first, sandbox.Setup{
		Owner: sandbox.Self(), Home: config.Home, Env: environment(config),
		RealPath: real.find, Rewrite: real.rewriteCommand,
		BeforeRun: func() error { return real.rewriteGit(config.GitDirs) },
	}), nil
}

// environment keeps the user's own name, even if that is root.
func environment(config sandbox.Config) []string {
	user := sandbox.CurrentAccount()
	login := sandbox.Login{
		Name: user.Name, Home: config.Home, Shell: cmp.Or(user.Shell, "/bin/sh"), Path: cmp.Or(config.Path, sys.DefaultPath),
	}
	var own []string
	for _, name := range []string{"USER", "LOGNAME"} {
		if value := os.Getenv(name); value != "" {
			own = append(own, name+"="+value)
		}
	}
	return login.Env(nil, slices.Concat(own, config.Variables)...)
}

// makeLinks makes symlinks where a sandbox would have mounts. ferryDir stands in for /.ferry.
func makeLinks(config sandbox.Config, ferryDir string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	real := realPaths{protocol.WorkspaceDir: config.Workspace, control.FerryDir: ferryDir, "~": config.Home}
	for _, bind := range config.Layout {
		// A link cannot be read-only. That is no loss only for a file that was copied for this run.
		isCopy := !paths.IsFolder(bind.Source) && paths.Holds(filepath.Dir(config.Scratch), bind.Source)
		hasPlace := real.find(bind.Target) != bind.Target
		if !bind.Writable && !isCopy || !hasPlace {
			return fault.New(fault.Uncontained, "with --sandbox none, %s cannot be kept read-only or put in its place", bind.Target).
				WithHint("leave out that --mount or --sync, or use a sandbox")
		}
	}
	for _, bind := range slices.Concat([]sandbox.Bind{{Source: program, Target: protocol.Program}}, config.FerryBinds(), config.Layout) {
		link := real.find(bind.Target)
		_ = os.Remove(link) // an empty mount point, or the last run's link
		if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
			return err
		}
		if err := os.Symlink(bind.Source, link); err != nil {
			return err
		}
	}
	return nil
}
