package ferry

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
)

// Options describe a run. They are the flags of `ferry run`. One that is left
// unset takes its value from the FERRY_* variables and the config; lists add to those.
type Options struct {
	Command []string
	// Env passes variables: NAME=VALUE, or NAME for the value that it has here.
	Env []string
	// On is local, any, a node's name, role:NAME, ssh://HOST, or a comma list of those.
	On   string
	Name string

	// Ref sends that commit instead of the working tree. From goes on from that
	// run's result. NoWorkspace leaves the checkout at home.
	Ref, From   string
	NoWorkspace bool
	// History is auto, full, none or a number of commits.
	History string
	// MaxSize bounds the bytes of the files that are sent; 4 GiB by default.
	MaxSize int64
	// Include also sends ignored paths, one way. Withhold keeps more at home. Allow
	// lets withheld ones out and protected ones in. All are in gitignore syntax, with
	// braces as in a shell, or are paths: full ones, or from "~/", "./" or "../".
	Include, Withhold, Allow []string
	// NoProjectConfig is for code that is not yours. No .ferry.toml or .worktreeinclude
	// is read, and in a plain folder no .gitignore keeps a file home.
	NoProjectConfig *bool `json:",omitzero"`
	// Fresh starts in a new workspace, with none of an earlier run's caches.
	Fresh *bool

	// These lie beside the checkout in the sandbox. With NoWorkspace they still travel.
	Sources []Source
	Mounts  []Mount
	Files   []File
	Sync    []Sync

	// Timeout is for each command; -1 is no limit, whatever the config says. Idle ends a
	// session that has had no command running, and nobody connected, for so long; an hour by default.
	Timeout, Idle time.Duration
	// Hold fetches the result and does not land it. Strict lands it only if the
	// checkout has not changed. Branch puts it on a new branch and touches no file.
	Hold, Strict *bool
	Branch       string
	// Detach returns as soon as the command has started.
	Detach bool
	// Check is a shell command that judges what the command has left.
	Check string

	Sandbox Sandbox
	Network Network
	Agent   Agent
	Tools   Tools

	Streams
}

// Streams connect the caller to a command. Any field may be nil.
type Streams struct {
	// Stdin is read only once the command has started, and a read may still be
	// waiting when it has ended. Without one the command's input is empty.
	Stdin io.Reader
	// If Stdout and Stderr are the same writer, the order of the two is kept.
	Stdout, Stderr io.Writer
	// Terminal gives the command a pty.
	Terminal *Terminal
	// Signals are passed on to the command. A second os.Interrupt kills it.
	Signals <-chan os.Signal
	// Leave detaches from the run, which goes on.
	Leave <-chan struct{}
}

// Terminal describes a command's pty, which is its stdin and stdout.
type Terminal struct {
	Size Size
	// Resize brings later sizes.
	Resize <-chan Size
	// PipeStderr keeps stderr off the pty.
	PipeStderr bool
}

// Size is a terminal's, in characters.
type Size = struct{ Rows, Cols uint16 }

// settings are Options with the config beneath them.
type settings struct {
	Options
	config *config.Config
	wishes runs.Wishes
	rules  *secret.Rules
	fresh  bool

	layout  layout
	sandbox protocol.Sandbox
	// noEngine says why this machine cannot run the sandbox's image, if that is known.
	noEngine error
	network  networkSettings
	agent    agentSettings
	tools    toolSettings
	// rights say what the run may do or see beyond its checkout.
	rights []string
}

// grant notes a right. Runs share a workspace only if they have the same ones.
func (s *settings) grant(right string) { s.rights = append(s.rights, right) }

func (k *call) settle(ctx context.Context, options Options) (*settings, error) {
	if err := k.followAgent(ctx, &options); err != nil {
		return nil, err
	}
	if err := k.followEarlierRun(ctx, &options); err != nil {
		return nil, err
	}
	k.noProjectConfig = options.NoProjectConfig
	if k.notFound != nil && (!options.NoWorkspace || k.client.Dir != "") {
		return nil, k.notFound
	}
	cfg, err := k.config()
	if err != nil {
		return nil, err
	}
	if len(cfg.Untrusted) > 0 {
		k.notice("until you run `ferry trust`, these settings of %s do not count: %s", config.ProjectFile, strings.Join(cfg.Untrusted, ", "))
	}
	if unread := cfg.Unread; unread != "" {
		k.notice("%s is not read; move its settings to the %s at the checkout's root", unread, config.ProjectFile)
	}
	defaults := cfg.Run
	if err := readGlobs(&options, k.folder(k.root())); err != nil {
		return nil, err
	}
	flag := func(values ...*bool) bool { return *cmp.Or(append(values, new(false))...) }
	s := &settings{Options: options, config: cfg, fresh: flag(options.Fresh, defaults.Fresh), wishes: runs.Wishes{
		Hold: flag(options.Hold, defaults.Hold) && options.Branch == "", Strict: flag(options.Strict, defaults.Strict), Branch: options.Branch,
		Include:  slices.Concat(defaults.Include, options.Include),
		Withhold: slices.Concat(defaults.Withhold, options.Withhold),
		Allow:    slices.Concat(defaults.Allow, options.Allow),
		MaxSize:  cmp.Or(options.MaxSize, defaults.MaxSize, config.DefaultMaxSize),

		NoProjectConfig: flag(defaults.NoProjectConfig),
	}}
	s.On, s.Timeout, s.Env = cmp.Or(s.On, defaults.On), cmp.Or(s.Timeout, defaults.Timeout), slices.Concat(defaults.Env, s.Env)
	if s.Timeout == protocol.NoTimeout {
		s.Timeout = 0
	}
	s.Timeout = min(s.Timeout, config.MaxDuration)
	s.Idle = min(cmp.Or(s.Idle, defaults.Idle, defaultIdle), config.MaxDuration)
	s.rules = secret.New(s.wishes.Withhold, s.wishes.Allow)
	if s.wishes.History, err = config.ParseHistory(cmp.Or(s.History, defaults.History)); err != nil {
		return nil, fault.New(fault.Usage, "--history: %w", err).WithHint("give auto, full, none or a number of commits")
	}
	for _, settle := range []func(context.Context, *call) error{s.settleLayout, s.settleTools, s.settleAgent, s.settleNetwork, s.settleSandbox} {
		if err := settle(ctx, k); err != nil {
			return nil, err
		}
	}
	return s, s.check()
}

// readGlobs rewrites the options' globs in gitignore syntax, counted from the checkout's root.
func readGlobs(options *Options, typedIn config.Folder) (err error) {
	if options.Include, err = typedIn.LetThrough("--include", options.Include); err != nil {
		return err
	}
	if options.Allow, err = typedIn.LetThrough("--allow", options.Allow); err != nil {
		return err
	}
	options.Withhold, err = typedIn.Withhold(options.Withhold)
	return err
}

func (s *settings) check() error {
	clash := func(a, b string) error {
		return fault.New(fault.Usage, "%s and %s do not go together", a, b).WithHint("leave out one of them")
	}
	switch {
	case s.Ref != "" && s.From != "":
		return clash("--ref", "--from")
	case s.NoWorkspace && s.Ref+s.From+s.Branch != "":
		return clash("--no-workspace", "--ref, --from or --branch")
	case s.Branch != "" && s.Hold != nil && *s.Hold:
		return clash("--branch", "--hold")
	case s.Name == "last" || len(s.Name) > 100 || strings.HasPrefix(s.Name, "-") || strings.ContainsFunc(s.Name, unicode.IsControl):
		return fault.New(fault.Usage, "a run cannot be named %q", s.Name).WithHint("use up to 100 printable characters that start with no dash, and not \"last\"")
	}
	return cmp.Or(checkLimits(min(s.Timeout, s.Idle), s.MaxSize), checkText(append([]string{s.Check}, s.Command...), s.Env))
}

func checkLimits(duration time.Duration, size int64) error {
	if duration < 0 || size < 0 {
		return fault.New(fault.Usage, "a limit cannot be negative").WithHint("mend --timeout, --idle or --max-size")
	}
	return nil
}

func checkText(args, env []string) error {
	for _, text := range slices.Concat(args, env) {
		if strings.Contains(text, "\x00") {
			return fault.New(fault.Usage, "an argument or variable holds a NUL byte").WithHint("pass such data on stdin")
		}
	}
	if slices.ContainsFunc(env, func(v string) bool { return v == "" || v[0] == '=' }) {
		return fault.New(fault.Usage, "a variable has no name").WithHint("write -e NAME or -e NAME=VALUE")
	}
	return nil
}

// passedOn are the variables that every command gets: how to talk to the
// user, and who the user is to git.
var passedOn = []string{
	"TERM", "COLORTERM", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "TZ", "LANG", "LANGUAGE",
	"LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_NUMERIC", "LC_TIME",
	"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
}

// environment returns the command's variables. A bare name that is not set
// here is not set there.
func environment(names ...[]string) (env []string) {
	for _, variable := range slices.Concat(names...) {
		if strings.Contains(variable, "=") {
			env = append(env, variable)
		} else if value, set := os.LookupEnv(variable); set {
			env = append(env, variable+"="+value)
		}
	}
	return env
}
