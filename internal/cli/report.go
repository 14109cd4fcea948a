package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/source"
)

// checkReport finds a report that cannot be written before the run, not after.
// It creates nothing, since the file may lie in the checkout.
func (e *ending) checkReport() error {
	if e.reportPath == "" {
		return nil
	}
	info, err := os.Stat(e.reportPath)
	if errors.Is(err, os.ErrNotExist) {
		err = unix.Access(filepath.Dir(e.reportPath), unix.W_OK)
	} else if err == nil && info.IsDir() {
		err = unix.EISDIR
	}
	if err != nil {
		e.reported = true
		return fault.New(fault.Usage, "cannot write the report to %q: %w", e.reportPath, err).
			WithHint("give --report a file in a folder that exists")
	}
	return nil
}

func (e *ending) writeReport(text []byte, trees ...ferry.Tree) {
	if e.reportPath == "" {
		return
	}
	e.reported = true
	if err := e.writeNamed(e.reportPath, text, 0o644, trees...); err != nil {
		e.printer.warn("the report could not be written: %v", err)
	}
}

// reportFailure writes the report of a verb that has failed before it had a run to describe.
// Otherwise a script would take an older file of that name for this run's.
func (a *app) reportFailure(given *pflag.FlagSet, failure *ferry.Error) {
	path := valueOf(given, "report")
	if path == "" || a.reported {
		return
	}
	a.client.Dir = valueOf(given, "dir")
	e := &ending{app: a, reportPath: anchor(a.client.Dir, path)}
	switch {
	case e.checkReport() != nil: // no report can lie there, and the failure has been told
	case given.Changed("attempts"):
		e.writeReport(encodeJSON([]*ferry.Result{}))
	default:
		e.writeReport(encodeJSON(failedResult(failure)))
	}
}

// failedResult describes a run that never was. As in every Result, its lists are empty, and not null.
func failedResult(failure *ferry.Error) *ferry.Result {
	r := &ferry.Result{State: ferry.Failed, Finished: true, Error: failure, StartedAt: time.Now(), TimingsMS: map[string]float64{}}
	r.ChangeCount = new(0)
	for _, field := range reflect.ValueOf(r).Elem().Fields() {
		if field.Kind() == reflect.Slice {
			field.Set(reflect.MakeSlice(field.Type(), 0, 0))
		}
	}
	return r
}

// writeNamed writes a file that a flag names. It replaces a symlink that a command
// may have brought home, which could lead to a secret or to a protected path.
func (a *app) writeNamed(path string, text []byte, mode os.FileMode, trees ...ferry.Tree) error {
	// To open a stream anew would empty the file that it goes to.
	if stream := map[string]*os.File{"/dev/stdout": os.Stdout, "/dev/stderr": os.Stderr}[path]; stream != nil {
		_, err := stream.Write(text)
		return err
	}
	if a.isLinkInTree(path, trees) {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return os.WriteFile(path, text, mode)
}

// isLinkInTree reports whether path is a symlink that lies in the checkout or in one of trees.
func (a *app) isLinkInTree(path string, trees []ferry.Tree) bool {
	if _, err := os.Readlink(path); err != nil {
		return false
	}
	if checkout, err := source.Find(context.Background(), a.client.Dir); err == nil && checkout.Check() == nil {
		trees = append(slices.Clip(trees), ferry.Tree{Dir: checkout.Root})
	}
	// Nothing is cleaned before it is resolved, since that would change where "link/.." leads.
	folder, _ := filepath.Split(path)
	if !filepath.IsAbs(folder) {
		here, _ := os.Getwd()
		folder = here + "/" + folder
	}
	folder, _ = filepath.EvalSymlinks(folder)
	return slices.ContainsFunc(trees, func(t ferry.Tree) bool { return strings.HasPrefix(folder+"/", t.Dir+"/") })
}
