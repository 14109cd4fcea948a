// Package cli is the ferry command: it parses flags, calls the library, prints,
// and picks the exit code.
package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/state"
)

// app is one invocation.
type app struct {
	client  ferry.Client
	printer *printer
	// exitCode is what a verb that returns no error ends with.
	exitCode int
	// asJSON is the --json of a session's verbs, and answered says that one has printed its record.
	asJSON, answered bool
	// reported says that the file of --report has been dealt with.
	reported bool
}

// Main runs the command and returns its exit code. localNode is the program to
// start as the node on this machine, or "".
func Main(args []string, localNode string) int {
	a := &app{printer: newPrinter(os.Stderr)}
	self, _ := os.Executable() // without it, a run's ports and logins are kept only while it is attached
	a.client = ferry.Client{LocalNode: localNode, Companion: self, Notify: a.printer.event}
	root := a.root()
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		addCompletions(root)
	}
	root.SetArgs(args)
	verb, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return a.exitCode
	}
	if verb.Name() == "diff" && errors.Is(err, syscall.EPIPE) {
		return 128 + int(syscall.SIGPIPE) // the reader has left, as head does
	}
	// Parsing ends at a flag that is wrong, which may stand before --json.
	if _, wrongFlag := errors.AsType[flagError](err); wrongFlag && printsErrorsAsJSON(verb) {
		own := args[:slices.Index(append(slices.Clip(args), "--"), "--")]
		a.asJSON = a.asJSON || slices.Contains(own, "--json")
	}
	given := parseLeniently(verb, args)
	failure := asError(err, verb)
	if verbs := verb.SuggestionsFor(given.Arg(0)); verb == root && given.Arg(0) != "" && len(verbs) > 0 {
		failure.Hint = "try " + strings.Join(verbs, " or ") + ", or " + failure.Hint
	}
	a.printer.failure(failure)
	a.reportFailure(given, failure)
	if !a.answered {
		printAnswer(a, struct {
			Error *ferry.Error `json:"error"`
		}{failure})
	}
	if a.exitCode > 128 {
		return a.exitCode
	}
	return int(failure.Code)
}

// Verbs returns the tree of verbs and flags, for the man pages.
func Verbs() *cobra.Command { return (&app{printer: newPrinter(os.Stderr)}).root() }

func (a *app) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "ferry",
		Short: "Run a command on a copy of your checkout, in a sandbox, and bring its edits home",
		Example: `  ferry run -- go test ./...
  ferry run --hold -- ./codemod.sh && ferry diff && ferry apply`,
		SilenceErrors: true, SilenceUsage: true, Version: version(),
		// Main puts the suggestions in the hint.
		DisableSuggestions: true, SuggestionsMinimumDistance: 2,
		PersistentPreRunE: a.checkArguments,
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return flagError{explainFlag(err)} })
	root.PersistentFlags().StringVarP(&a.client.Dir, "dir", "C", "", "act as if started in `DIR`")
	root.AddCommand(
		a.runVerb(), a.planVerb(), a.lsVerb(), a.showVerb(), a.logsVerb(), a.attachVerb(), a.waitVerb(), a.stopVerb(),
		a.diffVerb(), a.applyVerb(), a.undoVerb(), a.dropVerb(), a.sessionVerb(), a.nodesVerb(), a.trustVerb(), a.gcVerb(), a.doctorVerb(),
	)
	root.AddCommand(a.prVerb(), a.initVerb(), a.topVerb())
	root.AddCommand(a.liveVerbs()...)
	root.AddCommand(a.watchVerb())
	root.AddCommand(a.networkVerbs()...)
	root.AddCommand(a.sshConfigVerb(), a.sshProxyVerb())
	root.AddCommand(a.mcpVerb(), a.serveVerb(), a.renewVerb(), versionVerb(), completionVerb())
	explainArgs(root)
	for _, verb := range root.Commands() {
		if strings.Contains(verb.Use, "RUN") {
			verb.Long = verb.Short +
				".\n\nRUN is an id, a unique prefix of one, or a name. Left out, or as \"last\", it is\nthis checkout's last run."
		}
		if strings.Contains(verb.Use, " RUN") {
			verb.Long = verb.Short + ".\n\nRUN is an id, a unique prefix of one, a name, or \"last\"."
		}
		if meant, ok := map[string]string{"apply": "newest held result", "undo": "last landing"}[verb.Name()]; ok {
			verb.Long = verb.Short + ".\n\nRUN is an id, a unique prefix of one, a name, or \"last\". Left out, it is\nthis checkout's " +
				meant + "."
		}
	}
	return root
}

// explainArgs has each verb answer a wrong count of arguments with its usage and an example.
func explainArgs(verb *cobra.Command) {
	for _, child := range verb.Commands() {
		explainArgs(child)
	}
	check := verb.Args
	// Past a verb that has verbs of its own, a stray word is an unknown one.
	if check == nil || verb.HasSubCommands() {
		return
	}
	verb.Args = func(verb *cobra.Command, args []string) error {
		// An error with no type is cobra's, which checks only the count.
		err := check(verb, args)
		_, isOwn := errors.AsType[*fault.Error](err)
		_, isOfFlag := errors.AsType[flagError](err)
		if err == nil || isOwn || isOfFlag || errors.Is(err, pflag.ErrHelp) {
			return err
		}
		count := "few"
		for shorter := range args {
			if check(verb, args[:shorter]) == nil {
				count = "many"
			}
		}
		example, _, _ := strings.Cut(strings.TrimSpace(verb.Example), "\n")
		return fault.New(fault.Usage, "too %s arguments; the usage is: %s", count, verb.UseLine()).WithHint("for example: %s", example)
	}
}

// asError takes an error that is not ferry's own for a mistake on the command line.
func asError(err error, verb *cobra.Command) *ferry.Error {
	if known, ok := errors.AsType[*ferry.Error](err); ok {
		return known
	}
	known := fault.From(err, fault.Usage)
	hint := cmp.Or(known.Hint, fmt.Sprintf("see `%s --help`", verb.CommandPath()))
	return &ferry.Error{Code: ferry.Code(known.Code), Kind: ferry.ErrorKind(known.PublicKind()), Message: known.Message, Hint: hint}
}

// runArg is the RUN of a verb, which may be left out.
func runArg(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

func encodeJSON[T any](value T) []byte {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // ferry's records hold nothing that JSON cannot
	return escapeJSON(out.String())
}

// escapeJSON also escapes the controls that JSON lets stand, since a terminal would obey them.
func escapeJSON(text string) []byte {
	escaped := make([]byte, 0, len(text))
	for _, r := range text {
		if r < 0x7f || !unicode.In(r, unicode.Cc, unicode.Cf) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

// emit prints value as JSON, or else calls forPeople.
func emit[T any](asJSON bool, value T, forPeople func(*table)) error {
	out := new(table)
	if !asJSON {
		forPeople(out)
	}
	text := out.bytes()
	if asJSON {
		text = encodeJSON(value)
	}
	if _, err := os.Stdout.Write(text); err != nil {
		return fault.New(fault.Transfer, "%w", err).WithHint("check where the output goes")
	}
	return nil
}

// release is set by the linker in a release's build.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func versionVerb() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print ferry's version", Example: "  ferry version", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		about := struct {
			Version string `json:"version"`
			System  string `json:"system"`
			Format  int    `json:"state_format"`
		}{version(), runtime.GOOS + "/" + runtime.GOARCH, state.Format}
		return emit(*asJSON, about, func(out *table) {
			out.row(fmt.Sprintf("ferry %s %s, state format %d", about.Version, about.System, about.Format))
		})
	}
	return cmd
}
