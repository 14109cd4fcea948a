package mcp

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/agent"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/source"
	"github.com/ferry/ferry/internal/state"
)

// A scope is the rights that the config and the server's flags give at one time.
//
// Three things that look harmless are no tool's argument. A variable: its bare
// name would pass on the server's, and a provider's base URL would move a key
// to another host. A folder: it would choose the checkout and the config, and
// move the flags' relative paths. A name: it marks what is the server's own.
type scope struct {
	root    string
	config  *config.Config
	options ferry.Options
	// mark starts the name of each run and session that had these rights in this checkout.
	mark string
	// marks has mark, and any that an earlier version of ferry gave for the same rights.
	marks []string
}

func newScope(ctx context.Context, settings Settings) (*scope, error) {
	dir, err := filepath.Abs(settings.Client.Dir)
	if err != nil {
		return nil, err
	}
	checkout, err := source.Find(ctx, dir)
	if err != nil {
		return nil, err
	}
	stateDir := settings.Client.StateDir
	if stateDir == "" {
		if stateDir, err = config.StateDir(); err != nil {
			return nil, err
		}
	}
	s := &scope{root: checkout.Root, options: settings.Options}
	project := config.Folder{Root: s.root, Subfolder: checkout.Subfolder}
	if s.config, err = config.LoadIn(project, stateDir, s.options.NoProjectConfig); err != nil {
		return nil, err
	}
	// Left open, the command's name would choose a profile, and so hosts and keys.
	s.options.Agent.Profile = cmp.Or(s.options.Agent.Profile, s.config.Run.Agent.Profile, agent.None)
	s.marks = marksOf(project, s.options, s.config)
	s.mark = s.marks[0]
	return s, nil
}

// checkGlobs refuses the server's own flags as a run would, so that the user hears of it and not only the caller.
func checkGlobs(ctx context.Context, settings Settings) error {
	var project config.Folder
	// A folder that is of no use now may be later, and each call says so until then.
	if checkout, err := source.Find(ctx, settings.Client.Dir); err == nil {
		project = config.Folder{Root: checkout.Root, Subfolder: checkout.Subfolder}
	}
	options := settings.Options
	if _, err := project.LetThrough("--include", options.Include); err != nil {
		return err
	}
	if _, err := project.LetThrough("--allow", options.Allow); err != nil {
		return err
	}
	_, err := project.Withhold(options.Withhold)
	return err
}

// checkCommand refuses an agent's flag that would have ferry send another folder.
func (s *scope) checkCommand(command []string) error {
	if len(command) == 0 || command[0] == "" {
		return fault.New(fault.Usage, "there is no command to run").
			WithHint(`give the program and its arguments, as in ["sh", "-c", "make test"]`)
	}
	profile, err := s.config.Profile(s.options.Agent.Profile, command)
	if profile == nil {
		return err
	}
	if flag := profile.WorkingDir(command); flag != nil {
		return fault.New(fault.Refused, "%s's %s would choose a checkout, and this server has only its own; nothing was run", profile.Name,
			flag.Flag).
			WithHint("leave it out")
	}
	return nil
}

// timeout can only be shorter than the user's.
func (s *scope) timeout(seconds int) (time.Duration, error) {
	asked, err := duration("timeout_seconds", seconds)
	if limit := cmp.Or(s.options.Timeout, s.config.Run.Timeout); asked == 0 || limit > 0 && asked > limit {
		return limit, err
	}
	return asked, err
}

func duration(name string, seconds int) (time.Duration, error) {
	const year = 365 * 24 * 60 * 60
	if seconds < 0 || seconds > year {
		return 0, fault.New(fault.Usage, "%s must be from 0 to %d, not %d", name, year, seconds)
	}
	return time.Duration(seconds) * time.Second, nil
}

// hold is for an argument that can hold a result, and cannot land one that the user wants held.
func (s *scope) hold(asked bool) *bool {
	if asked {
		return new(true)
	}
	return s.options.Hold
}

func (s *scope) owns(r *ferry.Result) bool {
	name := cmp.Or(r.Session, r.Name)
	return r.Dir == s.root && slices.ContainsFunc(s.marks, func(mark string) bool { return strings.HasPrefix(name, mark) })
}

// sessionName is the name under which the user knows a session of the server's.
// A session that is up keeps the mark that it was started with.
func (c *call) sessionName(ctx context.Context, name string) (string, error) {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	if name == "" || len(name) > 64 || strings.Trim(name, letters) != "" {
		return "", fault.New(fault.Usage, "a session cannot be named %.80q", name).
			WithHint("use up to 64 letters, digits, dots, dashes and underscores")
	}
	for _, earlier := range c.marks[1:] {
		if s, err := c.client.Session(ctx, earlier+"-"+name); err == nil && s.Dir == c.root {
			return s.Name, nil
		}
	}
	return c.mark + "-" + name, nil
}

func (s *scope) shortName(session string) string {
	for _, mark := range s.marks {
		if short, found := strings.CutPrefix(session, mark+"-"); found {
			return short
		}
	}
	return session
}

// find returns the id of a run of the server's. Another's is as good as absent:
// its output and files may hold what wider rights let it see.
func (c *call) find(ctx context.Context, id string) (string, error) {
	if state.IsKey(id) {
		r, err := c.Client.Show(ctx, id)
		if err == nil && c.owns(r) {
			return r.ID, nil
		} else if failure := failureOf(err); failure != nil && failure.Code != ferry.CodeUsage {
			return "", err
		}
	}
	return "", errNotOurs(fault.NoRun, fmt.Sprintf("run %.80q", id))
}

func (c *call) session(ctx context.Context, name string) (*ferry.Session, error) {
	full, err := c.sessionName(ctx, name)
	if err != nil {
		return nil, err
	}
	s, err := c.client.Session(ctx, full)
	if err == nil && s.Dir == c.root {
		return s, nil
	} else if failure := failureOf(err); failure != nil && failure.Code != ferry.CodeUsage {
		return nil, err
	}
	return nil, errNotOurs(fault.NoSession, fmt.Sprintf("session %q", name))
}

func errNotOurs(kind fault.Kind, what string) error {
	return fault.New(fault.Usage, "this server has no %s", what).WithKind(kind).
		WithHint("the list tool shows what it has; " +
			"what was started elsewhere, or under other settings, is only for the user's ferry command")
}
