//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// With no sandbox, init is a plain child that still finds and ends every
// process. Nothing is at its usual path, so what names one is rewritten.

func chooseNone(spec protocol.Sandbox, limits confiner) *Maker {
	me := Owner{os.Geteuid(), os.Getegid()}
	return &Maker{
		info: protocol.SandboxInfo{Kind: protocol.NoSandbox, Advisory: true, Loosened: spec.Loosened()},
		key:  protocol.NoSandbox, host: me, inside: me,
		start: func(config Config) (*Sandbox, error) {
			s, err := startBare(config, limits, me)
			if err != nil {
				return nil, fault.From(err, fault.Uncontained)
			}
			return s, nil
		},
	}
}

func startBare(config Config, limits confiner, me Owner) (*Sandbox, error) {
	own := porchIn(config.Scratch)
	if err := linkUp(config, own); err != nil {
		return nil, err
	}
	door, err := openPorch(own)
	if err != nil {
		return nil, err
	}
	child := &bareInit{exited: make(chan struct{}), Cmd: exec.Cmd{
		Path: ownProgram, Args: []string{InitName, joinRole, filepath.Join(own, door.socket())}, Env: initEnv, Dir: "/",
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}}
	if err := child.Start(); err != nil {
		door.close()
		return nil, err
	}
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	if child.cgroups, err = limits.confine(child.Process.Pid); err != nil {
		fail(err)
	}
	go func() {
		defer close(child.exited)
		fail(cmp.Or(child.Wait(), errEnded))
	}()
	s, err := door.admit(ctx, lodging{Home: config.Home}, me, child)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.oomEvents = child.cgroups.oomEvents()
	s.mu.Unlock()
	user := currentAccount()
	s.env = []string{"HOME=" + config.Home, "PATH=" + cmp.Or(config.Path, defaultPath), "SHELL=" + cmp.Or(user.shell, "/bin/sh")}
	for _, name := range []string{"USER", "LOGNAME"} {
		s.env = append(s.env, name+"="+cmp.Or(os.Getenv(name), user.name))
	}
	s.env = append(s.env, config.Variables...)
	s.places = places{workspaceDir: config.Workspace, ferryDir: own}
	s.beforeRun = func() error { return s.places.rewriteGit(config.GitDirs) }
	return s, nil
}

// linkUp puts symlinks in the place of mounts, with own for /.ferry.
func linkUp(config Config, own string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	binds := append([]Bind{{Source: program, Target: Program}}, config.ReadOnly...)
	if config.Shown != "" {
		binds = append(binds, Bind{Source: config.Shown, Target: ShownDir})
	}
	at := places{workspaceDir: config.Workspace, ferryDir: own, "~": config.Home}
	for _, bind := range config.Layout {
		if !bind.Writable && (isFolder(bind.Source) || !within(bind.Source, filepath.Dir(config.Scratch))) || at.find(bind.Target) == bind.Target {
			return fault.New(fault.Uncontained, "with --sandbox none, %s cannot be kept read-only or put in its place", bind.Target).
				WithHint("leave out that --mount or --sync, or use a sandbox")
		}
		binds = append(binds, bind)
	}
	for _, bind := range binds {
		link := at.find(bind.Target)
		_ = os.Remove(link) // an empty mount point, or the last run's link
		if err := cmp.Or(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(bind.Source, link)); err != nil {
			return err
		}
	}
	return nil
}

// bareInit is the init of no sandbox.
type bareInit struct {
	exec.Cmd
	cgroups cgroups
	exited  chan struct{}
}

func (b *bareInit) evict() { _ = b.Process.Kill() }

func (b *bareInit) vacate() string {
	<-b.exited
	b.cgroups.remove()
	return b.ProcessState.String()
}

// places has, by its usual path, where a folder really is. It is nil in a sandbox.
type places map[string]string

func (p places) find(path string) string {
	for usual, real := range p {
		if within(path, usual) {
			return real + path[len(usual):]
		}
	}
	return path
}

// adapt rewrites cmd's folder, and a program or a variable that is a usual path.
func (p places) adapt(cmd *Command) {
	if p == nil {
		return
	}
	cmd.Dir, cmd.Args, cmd.Env = p.find(cmp.Or(cmd.Dir, workspaceDir)), slices.Clone(cmd.Args), slices.Clone(cmd.Env)
	cmd.Args[0] = p.find(cmd.Args[0])
	for i, variable := range cmd.Env {
		if name, value, _ := strings.Cut(variable, "="); name != "HOME" && name != "PATH" {
			cmd.Env[i] = name + "=" + p.find(value)
		}
	}
}

// rewriteGit rewrites git's config and alternates, where ferry has written a
// usual path at the start of a line or in quotes.
func (p places) rewriteGit(gitDirs []string) error {
	var paths []string
	for _, dir := range gitDirs {
		paths = append(paths, filepath.Join(dir, "config"), filepath.Join(dir, "objects/info/alternates"))
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	var pairs []string
	for _, real := range p {
		// What has been rewritten stays, though it may lie under a usual path.
		pairs = append(pairs, "\n"+real, "\n"+real, `"`+escape(real), `"`+escape(real), "'"+escape(real), "'"+escape(real))
	}
	pairs = append(pairs, `"`+Program+" ", `"'`+escape(p.find(Program))+"' ")
	for usual, real := range p {
		pairs = append(pairs, "\n"+usual+"/", "\n"+real+"/", `"`+usual+"/", `"`+escape(real)+"/", "'"+usual+"/", "'"+escape(real)+"/")
	}
	for _, path := range paths {
		before, err := os.ReadFile(path)
		if errors.Is(err, os.ErrNotExist) {
			continue
		}
		if after := strings.NewReplacer(pairs...).Replace("\n" + string(before))[1:]; err == nil && after != string(before) {
			err = os.WriteFile(path, []byte(after), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
