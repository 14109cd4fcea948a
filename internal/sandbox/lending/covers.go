//go:build linux

package lending

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/lent"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// Secrets in a lent folder are covered, and the folder itself is never changed.
// An overlay gets a layer between the folder and the command's changes, so that
// the command can still remove or replace what is there. Any other mount gets a
// mount over each secret: its masked copy, or something empty.

// Cover sets the covers of every mount that shows one of the secrets, and makes their files in scratch.
// Which mounts are Sent must be settled by then, since their files appear as host's.
func (s Secrets) Cover(mounts []control.Mount, host sandbox.Owner, scratch string) (err error) {
	for i := range mounts {
		m := &mounts[i]
		if m.Kind != control.Overlay && !m.AtOwnPath() {
			continue
		}
		c := coverer{source: m.Source, target: m.Target, dir: filepath.Join(scratch, "covers-"+strconv.Itoa(i))}
		if m.Sent {
			c.owner = &host
		}
		if m.Covers, err = c.cover(s); err != nil {
			return err
		}
		if m.Kind == control.Overlay && len(m.Covers) > 0 {
			m.CoverLayer = c.layer()
			// A file system that takes no whiteout cannot hold an overlay's changes either.
			// Without Upper, init lends the folder read-only with Covers, and tells the user.
			if c.fillLayer(s) != nil {
				m.Upper = ""
			}
		}
	}
	return nil
}

// A coverer makes, in dir, the covers for the folder source that is shown at target.
type coverer struct {
	source, target, dir string
	// owner, if set, is who owns the folder's files as the command sees them.
	owner *sandbox.Owner
}

// each calls do for the findings in the folder, with their paths below it. It passes over one that has gone since the search.
func (c coverer) each(findings []lent.Finding, do func(finding lent.Finding, name string) error) error {
	for _, finding := range findings {
		if !sys.Below(finding.Path, c.source) {
			continue
		}
		err := os.MkdirAll(c.dir, 0o755)
		if err == nil {
			err = do(finding, finding.Path[len(c.source):])
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("covering %s: %w", finding.Path, err)
		}
	}
	return nil
}

// cover returns a mount for each finding.
func (c coverer) cover(findings []lent.Finding) (covers []sandbox.Bind, err error) {
	err = c.each(findings, func(finding lent.Finding, name string) error {
		standIn := filepath.Join(c.dir, strconv.Itoa(len(covers)))
		if err := c.makeLike(finding.Path, standIn, finding.Masked); err != nil {
			return err
		}
		covers = append(covers, sandbox.Bind{Source: standIn, Target: c.target + name})
		return nil
	})
	return covers, err
}

func (c coverer) layer() string { return filepath.Join(c.dir, "layer") }

// fillLayer fills the cover layer with a masked copy or a whiteout for each finding, at the path that it has in source.
func (c coverer) fillLayer(findings []lent.Finding) error {
	return c.each(findings, func(finding lent.Finding, name string) error {
		if err := c.makeParents(path.Dir(name)); err != nil {
			return err
		}
		if finding.Masked != nil {
			return c.makeLike(finding.Path, c.layer()+name, finding.Masked)
		}
		return unix.Mknod(c.layer()+name, unix.S_IFCHR, 0)
	})
}

func (c coverer) makeParents(name string) error {
	if paths.IsFolder(c.layer() + name) {
		return nil
	}
	if name != "/" {
		if err := c.makeParents(path.Dir(name)); err != nil {
			return err
		}
	}
	return c.makeLike(c.source+name, c.layer()+name, nil)
}

// makeLike makes an empty folder or a file with content, which is open to the same users as original.
func (c coverer) makeLike(original, name string, content []byte) error {
	info, err := os.Lstat(original)
	if err != nil {
		return err
	}
	mode := info.Mode().Perm()
	if info.IsDir() {
		mode |= 0o700 // the layer has yet to be filled
		err = os.Mkdir(name, mode)
	} else {
		err = os.WriteFile(name, content, mode)
	}
	if err != nil {
		return err
	}
	if err := os.Chmod(name, mode); err != nil || os.Geteuid() != 0 {
		return err
	}
	if c.owner != nil {
		return os.Chown(name, c.owner.UID, c.owner.GID)
	}
	stat, _ := info.Sys().(*syscall.Stat_t)
	if err := os.Chown(name, int(stat.Uid), int(stat.Gid)); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil // in a user namespace, the owner may have no id
}

// coverTools returns the mounts that hide the secrets in the folders of --tool.
func coverTools(tools []sandbox.Bind, findings []lent.Finding, scratch string) (covers []sandbox.Bind, err error) {
	for i, tool := range tools {
		c := coverer{source: tool.Source, target: tool.Target, dir: filepath.Join(scratch, "covers-"+strconv.Itoa(i))}
		more, err := c.cover(findings)
		if err != nil {
			return nil, err
		}
		// An engine refuses two mounts at one place. A tool that lies inside another would cause that.
		covers = append(covers, slices.DeleteFunc(more, func(cover sandbox.Bind) bool {
			return slices.ContainsFunc(slices.Concat(tools, covers), func(other sandbox.Bind) bool { return other.Target == cover.Target })
		})...)
	}
	return covers, nil
}
