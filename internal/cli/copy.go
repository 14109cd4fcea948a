package cli

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/excerpt"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/serve"
)

// copyEnds are the ways in which a cp reaches what its argument names.
type copyEnds struct {
	// noun and word stand for that in a message and in a usage line.
	noun, word string
	find       finder
	copyOut    func(ctx context.Context, ref, inside, local string) error
	download   func(ctx context.Context, ref, inside string, to io.Writer) error
	// workdir, if set, is where relative paths inside start.
	workdir string
}

// as returns the ends of a copy that user makes in a live sandbox.
func (e copyEnds) as(user string) copyEnds {
	find := e.find
	e.find = func(ctx context.Context, ref string) (*ferry.Session, error) {
		s, err := find(ctx, ref)
		if err != nil {
			return nil, err
		}
		return s.As(user), nil
	}
	return e.throughFind()
}

// throughFind returns ends that copy out of the live sandbox which find returns.
func (e copyEnds) throughFind() copyEnds {
	e.copyOut = func(ctx context.Context, ref, inside, local string) error {
		s, err := e.find(ctx, ref)
		if err != nil {
			return err
		}
		return s.CopyOut(ctx, inside, local)
	}
	e.download = func(ctx context.Context, ref, inside string, to io.Writer) error {
		s, err := e.find(ctx, ref)
		if err != nil {
			return err
		}
		return s.Download(ctx, inside, to)
	}
	return e
}

// fromWorkdir does not clean the path, since a slash or a dot at its end has a meaning.
func (e copyEnds) fromWorkdir(inside string) string {
	if e.workdir == "" || strings.HasPrefix(inside, "/") || strings.HasPrefix(inside+"/", "~/") {
		return inside
	}
	return e.workdir + "/" + inside
}

func (a *app) cpVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cp SOURCE DEST", Short: "Copy a file or folder into or out of a session",
		Long: `Copy a file or folder into or out of a session, as cp -r does. One side is NAME:PATH,
where a relative PATH counts from the session's working folder. The other is a path
here, or - for one file's bytes on stdin or stdout.`,
		Example: `  ferry session cp dev:coverage.html .
  ferry session cp fixtures dev:/tmp
  echo 'print(1)' | ferry session cp - dev:probe.py`,
	}
	return a.asCopy(cmd, copyEnds{noun: "session", word: "NAME", find: a.client.Session}.throughFind())
}

func (a *app) runCopyVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cp SOURCE DEST", Short: "Copy a file or folder into or out of a run or session",
		Long: `Copy a file or folder into or out of a run or session, as cp -r does. One side is
RUN:PATH, where a relative PATH counts from the run's working folder. The other is a
path here, or - for one file's bytes on stdin or stdout. From a run that has ended,
it copies out of the result, and ignored files such as build output out of the
workspace, until another run takes that.`,
		Example: "  ferry cp last:coverage.html .\n  ferry cp fixtures 3fa9:/tmp",
	}
	return a.asCopy(cmd, copyEnds{noun: "run", word: "RUN", find: a.client.Enter, copyOut: a.client.CopyOut, download: a.client.Download})
}

func (a *app) asCopy(cmd *cobra.Command, ends copyEnds) *cobra.Command {
	cmd.Args = cobra.ExactArgs(2)
	cmd.Flags().StringVar(&ends.workdir, "workdir", "", "count a relative path inside from `DIR`")
	user := cmd.Flags().String("user", "", "read and write inside as `USER`[:GROUP], if the container was started with --user")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *user != "" {
			ends = ends.as(*user)
		}
		copied := serve.NoteCopies(&a.client)
		err := a.copy(cmd.Context(), ends, args[0], args[1])
		if err == nil && args[1] != "-" {
			printAnswer(a, struct {
				Source string `json:"source"`
				Dest   string `json:"dest"`
				*serve.Copied
			}{args[0], args[1], copied})
		}
		return err
	}
	return cmd
}

// inSandbox splits NAME:PATH. As for scp, a local path with a colon starts with "./" or "/".
func inSandbox(arg string) (ref, path string, ok bool) {
	ref, path, ok = strings.Cut(arg, ":")
	if path == "" {
		path = "."
	}
	return ref, path, ok && ref != "" && !strings.Contains(ref, "/")
}

func (a *app) copy(ctx context.Context, ends copyEnds, from, dest string) error {
	ref, inside, out := inSandbox(from)
	destRef, destPath, in := inSandbox(dest)
	inside = ends.fromWorkdir(inside)
	destPath = ends.fromWorkdir(destPath)
	switch {
	case in == out || from == "" || dest == "":
		return fault.New(fault.Usage, "just one of the two paths must be in a %s", ends.noun).
			WithHint("write it as %s:PATH; a path here that has a colon starts with ./", ends.word)
	case in:
		return copyIn(ctx, ends.find, from, destRef, destPath)
	case dest != "-":
		return ends.copyOut(ctx, ref, inside, dest)
	case !a.asJSON:
		return ends.download(ctx, ref, inside, os.Stdout)
	}
	content := excerpt.NewWhole(inside)
	err := ends.download(ctx, ref, inside, content)
	if err == nil {
		printAnswer(a, struct {
			Source  string `json:"source"`
			Content []byte `json:"content_base64"`
		}{from, content.Bytes})
	}
	return err
}

func copyIn(ctx context.Context, find finder, local, ref, inside string) error {
	s, err := find(ctx, ref)
	if err != nil {
		return err
	}
	if local == "-" {
		return s.Upload(ctx, inside, os.Stdin)
	}
	return s.CopyIn(ctx, local, inside)
}
