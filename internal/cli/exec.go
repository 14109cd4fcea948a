package cli

import (
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/settings"
)

// maxRecorded is how much of each output goes into a record of JSON.
const maxRecorded = 16 << 20

// A recording keeps the start of an output.
type recording struct {
	kept []byte
	cut  bool
}

func (r *recording) Write(p []byte) (int, error) {
	room := maxRecorded - len(r.kept)
	r.kept = append(r.kept, p[:min(len(p), room)]...)
	r.cut = r.cut || len(p) > room
	return len(p), nil
}

// binary is nil for what a JSON string holds as it is.
func (r *recording) binary() []byte {
	if utf8.Valid(r.kept) {
		return nil
	}
	return r.kept
}

// recorded is a command's end with its output.
type recorded struct {
	*ferry.Exit
	Stdout       string `json:"stdout"`
	Stderr       string `json:"stderr"`
	StdoutBase64 []byte `json:"stdout_base64,omitempty"`
	StderrBase64 []byte `json:"stderr_base64,omitempty"`
	Truncated    bool   `json:"truncated"`
}

// record has run write to the streams, or with --json to a record that it then prints.
func (a *app) record(streams *ferry.Streams, run func() (*ferry.Exit, error)) (*ferry.Exit, error) {
	var stdout, stderr recording
	if a.asJSON {
		streams.Stdout = &stdout
		streams.Stderr = &stderr
	}
	exit, err := run()
	if exit != nil && err == nil {
		printAnswer(a, recorded{exit, string(stdout.kept), string(stderr.kept), stdout.binary(), stderr.binary(), stdout.cut || stderr.cut})
	}
	return exit, err
}

func (a *app) execVerb() *cobra.Command {
	var options ferry.ExecOptions
	cmd := &cobra.Command{
		Use: "exec NAME [flags] -- COMMAND [ARG...]", Short: "Run a command in a session; the exit code is the command's",
		Example: `  ferry session exec dev -- go test ./...
  ferry session exec dev --cwd web -e PORT=3000 -d -- npm start`,
	}
	cmd.Flags().StringVar(&options.Dir, "cwd", "", "start in `DIR`, inside")
	cmd.Flags().StringArrayVarP(&options.Env, "env", "e", nil, "pass a variable: `NAME[=VALUE]`")
	cmd.Flags().Var(into(&options.Timeout, settings.ParseTimeout), "timeout", "stop the command after `DURATION`; 0 for never")
	cmd.Flags().BoolVarP(&options.Detach, "detach", "d", false, "start the command, print its id and return")
	forcePty := cmd.Flags().BoolP("tty", "t", false, "give the command a pty, even with no terminal here")
	a.quietFlag(cmd)
	// Flags stand on both sides of NAME, and end at the command's first word.
	cmd.Flags().SetInterspersed(false)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		nameless := len(args) == 0 || cmd.ArgsLenAtDash() == 0
		if !nameless {
			if err := cmd.Flags().Parse(args[1:]); err != nil {
				return cmd.FlagErrorFunc()(cmd, err)
			}
		}
		if help, _ := cmd.Flags().GetBool("help"); help {
			return pflag.ErrHelp
		}
		if options.Command = cmd.Flags().Args(); nameless || len(options.Command) == 0 {
			return fault.New(fault.Usage, "exec takes a session's name and a command").WithHint("ferry session exec dev -- make test")
		}
		return nil
	}
	return a.onSession(cmd, func(s *ferry.Session, _ []string) error {
		console := newConsole(a.printer, *forcePty || isTerminal(os.Stdout) && !options.Detach && !a.asJSON, *forcePty)
		if options.Detach {
			console.standBack()
		}
		options.Streams = console.Streams
		exit, err := a.record(&options.Streams, func() (*ferry.Exit, error) { return s.Exec(cmd.Context(), options) })
		switch console.restore(); {
		case exit == nil:
		case exit.Code != nil:
			a.conclude(exit)
		case !options.Detach:
			console.leaveScreen()
			a.exitCode = console.signalCode()
			a.printer.say("the command goes on; see its output with `ferry session logs %s %s`", s.Name, exit.ID)
		case !a.asJSON:
			_, _ = fmt.Println(exit.ID)
		}
		return err
	})
}

func (a *app) conclude(exit *ferry.Exit) {
	a.exitCode = *exit.Code
	a.printer.summarize(&ferry.Result{TimedOut: exit.TimedOut, OutOfMemory: exit.OutOfMemory})
}

func (a *app) sessionLogsVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logs NAME ID", Short: "Print the output of a command that was detached", Args: cobra.ExactArgs(2),
		Example: "  id=$(ferry session exec dev -d -- make) && ferry session logs -f dev $id",
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the command ends, and exit with its code")
	return a.onSession(cmd, func(s *ferry.Session, args []string) error {
		streams := ferry.Streams{Stdout: os.Stdout, Stderr: os.Stderr}
		exit, err := a.record(&streams, func() (*ferry.Exit, error) {
			return s.Logs(cmd.Context(), args[0], streams.Stdout, streams.Stderr, *follow)
		})
		if *follow && exit != nil && exit.Code != nil {
			a.conclude(exit)
		}
		return err
	})
}

// inSession splits NAME:PATH. As for scp, a local path with a colon starts with "./" or "/".
func inSession(arg string) (name, path string, ok bool) {
	name, path, ok = strings.Cut(arg, ":")
	if path == "" {
		path = "."
	}
	return name, path, ok && name != "" && !strings.Contains(name, "/")
}

func (a *app) cpVerb() *cobra.Command {
	return &cobra.Command{
		Use: "cp SOURCE DEST", Short: "Copy a file or folder into or out of a session", Args: cobra.ExactArgs(2),
		Long: `Copy a file or folder into or out of a session, as cp -r does. One side is NAME:PATH,
where a relative PATH counts from the session's working folder. The other is a path
here, or - for one file's bytes on stdin or stdout.`,
		Example: `  ferry session cp dev:coverage.html .
  ferry session cp fixtures dev:/tmp
  echo 'print(1)' | ferry session cp - dev:probe.py`,
		RunE: func(cmd *cobra.Command, args []string) error {
			err := a.copy(cmd, args[0], args[1])
			if err == nil && args[1] != "-" {
				printAnswer(a, struct {
					Source string `json:"source"`
					Dest   string `json:"dest"`
				}{args[0], args[1]})
			}
			return err
		},
	}
}

func (a *app) copy(cmd *cobra.Command, source, dest string) error {
	name, inside, out := inSession(source)
	destName, destPath, in := inSession(dest)
	if in == out || source == "" || dest == "" {
		return fault.New(fault.Usage, "just one of the two paths must be in a session").
			WithHint("write it as NAME:PATH; a path here that has a colon starts with ./")
	} else if in {
		name = destName
		inside = destPath
	}
	ctx := cmd.Context()
	switch s, err := a.client.Session(ctx, name); {
	case err != nil:
		return err
	case source == "-":
		return s.Upload(ctx, inside, os.Stdin)
	case in:
		return s.CopyIn(ctx, source, inside)
	case dest != "-":
		return s.CopyOut(ctx, inside, dest)
	case !a.asJSON:
		return s.Download(ctx, inside, os.Stdout)
	default:
		content, err := s.ReadFile(ctx, inside)
		if err == nil {
			printAnswer(a, struct {
				Source  string `json:"source"`
				Content []byte `json:"content_base64"`
			}{source, append([]byte{}, content...)})
		}
		return err
	}
}
