package cli

import (
	"cmp"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

// parsed is a flag that a function reads.
type parsed func(string) error

func (p parsed) Set(text string) error { return p(text) }
func (parsed) String() string          { return "" }
func (parsed) Type() string            { return "value" }

func into[T any](target *T, parse func(string) (T, error)) parsed {
	return func(text string) (err error) {
		*target, err = parse(text)
		return err
	}
}

// each is a flag that may be given again.
func each[P, T any](target *[]T, parse func(string) (P, error), convert func(P) T) parsed {
	return func(text string) error {
		value, err := parse(text)
		*target = append(*target, convert(value))
		return err
	}
}

func (a *app) quietFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&a.voice.quiet, "quiet", "q", false, "print only warnings and errors")
}

// optional is a flag whose target stays nil unless it is given.
func optional[T any](target **T, parse func(string) (T, error)) parsed {
	return func(text string) error {
		*target = new(T)
		return into(*target, parse)(text)
	}
}

func switchFlag(cmd *cobra.Command, target **bool, name, usage string) {
	cmd.Flags().VarPF(switchValue{optional(target, strconv.ParseBool)}, name, "", usage).NoOptDefVal = "true"
}

type switchValue struct{ parsed }

func (switchValue) Type() string { return "bool" }

// parseTimeout reads 0 as no limit. To the library, zero means unset.
func parseTimeout(text string) (time.Duration, error) {
	timeout, err := config.ParseDuration(text)
	return cmp.Or(timeout, protocol.NoTimeout), err
}

func parseIdle(text string) (time.Duration, error) {
	idle, err := config.ParseDuration(text)
	if err == nil && idle == 0 {
		err = fault.New(fault.Usage, "it cannot be 0: every session expires").WithHint("give a long time, such as 720h")
	}
	return idle, err
}

func parseMaxSize(text string) (int64, error) {
	size, err := config.ParseSize(text)
	if err == nil && size == 0 {
		err = fault.New(fault.Usage, "the size must be more than 0").WithHint("leave it out for the default")
	}
	return size, err
}

// tripFlags declares the flags that run, plan and session up share.
func tripFlags(cmd *cobra.Command, o *ferry.Options) {
	flags := cmd.Flags()
	flags.SortFlags = false
	// The command's own flags are not ferry's, with or without the two dashes.
	flags.SetInterspersed(false)
	flags.StringVar(&o.On, "on", "", "run on `WHERE`: local, any, a node, role:NAME, ssh://HOST, k8s://CONTEXT/NAMESPACE, or a comma list")
	flags.StringVar(&o.Name, "name", "", "give the run a `NAME`")
	flags.StringArrayVarP(&o.Env, "env", "e", nil, "pass a variable: `NAME[=VALUE]`")
	flags.StringVar(&o.Ref, "ref", "", "send the commit `REF`, not the working tree")
	flags.StringVar(&o.From, "from", "", "go on from the result of `RUN`")
	flags.BoolVar(&o.NoWorkspace, "no-workspace", false, "leave the checkout here: start in an empty folder")
	flags.StringVar(&o.History, "history", "", "commits to send: auto, full, none or `N`")
	flags.Var(into(&o.MaxSize, parseMaxSize), "max-size", "refuse more than `SIZE` of files (default 4GiB)")
	flags.StringArrayVar(&o.Include, "include", nil, "also send ignored paths that match `GLOB`, one way")
	flags.StringArrayVar(&o.Withhold, "withhold", nil, "also keep paths that match `GLOB` at home")
	flags.StringArrayVar(&o.Allow, "allow", nil, "let a withheld or protected path that matches `GLOB` through")
	switchFlag(cmd, &o.NoProjectConfig, "no-project-config", "for code that is not yours: let no file of the project choose what travels")
	flags.Var(each(&o.Sources, config.ParseSource, func(s config.Source) ferry.Source { return ferry.Source(s) }),
		"source", "copy one more tree to /workspace/NAME, and bring its edits home: `PATH[:NAME]`")
	flags.Var(each(&o.Mounts, config.ParseMount, func(m config.Mount) ferry.Mount { return ferry.Mount(m) }),
		"mount", "show a folder of the node's at /workspace/NAME, with no copy: `PATH[:NAME][:rw]`")
	flags.Var(each(&o.Files, config.ParseFile, func(f config.File) ferry.File { return ferry.File(f) }),
		"file", "put one read-only file under /workspace: `SRC:DEST`")
	flags.Var(each(&o.Sync, config.ParseSync, func(s config.Sync) ferry.Sync { return ferry.Sync(s) }),
		"sync", "take a folder outside the checkout out and back: `DIR[:DEST]`")
	switchFlag(cmd, &o.Fresh, "fresh", "start in a new workspace, with no caches")
	flags.Var(into(&o.Timeout, parseTimeout), "timeout", "stop the command after `DURATION`, such as 90s or 2h; 0 for never")
	switchFlag(cmd, &o.Hold, "hold", "fetch the result but do not land it")
	switchFlag(cmd, &o.Strict, "strict", "land only if nothing here has changed")
	flags.StringVar(&o.Branch, "branch", "", "put the result on a new branch `NAME`, and touch no file")
	sandboxFlags(cmd, &o.Sandbox)
	networkFlags(cmd, &o.Network)
	agentFlags(cmd, &o.Agent)
	toolFlags(cmd, &o.Tools)
}
