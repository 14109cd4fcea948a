//go:build linux

package sandbox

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

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/lent"
	"github.com/ferry/ferry/internal/protocol"
)

// Secrets in a lent folder are covered, and the folder itself is never changed.
// An overlay gets a layer between the folder and the command's changes, so that
// the command can still remove or replace what is there. Any other mount gets a
// mount over each secret: its masked copy, or something empty.

// searchAs returns how a real folder outside the checkout is searched. The user's withheld globs are the checkout's alone.
func searchAs(real string, kind lent.Kind, tools protocol.Tools, homes []string) lent.Folder {
	return lent.Folder{Path: real, Kind: kind, As: "~" + real[len(innermost(real, homes)):], Allow: tools.Allow}
}

// lentFolders returns what is to be searched. A single file that is lent is a program, or was named by the user.
func (l *lending) lentFolders(tools protocol.Tools) []lent.Folder {
	folders := slices.Clone(l.dependencies)
	for _, real := range l.named {
		folders = append(folders, searchAs(real, lent.Own, tools, l.homes))
	}
	for _, loan := range l.loans {
		if slices.ContainsFunc(folders, func(f lent.Folder) bool { return f.Path == loan.Path }) {
			continue
		}
		kind := lent.Downloaded
		isUsers := slices.ContainsFunc(tools.Toolchains, func(chain protocol.Toolchain) bool { return chain.Name == loan.For })
		if isUsers || slices.ContainsFunc(l.path, func(entry pathEntry) bool { return entry.Real == loan.Path }) {
			kind = lent.Own
		}
		folders = append(folders, searchAs(loan.Path, kind, tools, l.homes))
	}
	for i, folder := range folders {
		folders[i].Skip = slices.DeleteFunc(slices.Clone(l.hidden), func(hidden string) bool {
			return hidden == folder.Path || !within(hidden, folder.Path)
		})
	}
	return slices.DeleteFunc(folders, func(folder lent.Folder) bool { return !isFolder(folder.Path) })
}

func (c Config) search(folders []lent.Folder) ([]lent.Finding, error) {
	if c.Search == nil {
		c.Search = lent.Begin("")
	}
	findings, err := c.Search(folders)
	if err != nil {
		return nil, fault.New(fault.Uncontained, "cannot search a lent folder for secrets: %w; the command was not started", err).
			WithHint("mend that, or leave the folder out: %s leaves out caches and dependency folders", protocol.NoLendFlag)
	}
	return findings, nil
}

// KeptFrom names the secrets in the folders that Lent lists.
func KeptFrom(config Config) (protocol.Kept, error) {
	l, err := lendAll(config)
	if err != nil {
		return protocol.Kept{}, err
	}
	findings, err := config.search(l.lentFolders(config.Tools))
	return describe(findings), err
}

// noteKept records what has been covered.
func (s *Sandbox) noteKept(findings []lent.Finding, config Config) {
	const mostNamed = 3
	s.kept = describe(findings)
	if !config.AnnounceKept {
		return
	}
	for _, finding := range findings[:min(len(findings), mostNamed)] {
		fate := "masked"
		if finding.Masked == nil {
			fate = "withheld"
		}
		s.notices = append(s.notices, fmt.Sprintf("%s %q (%s), which lies in a lent folder; --allow GLOB lends it", fate, finding.Path,
			finding.Rule))
	}
	if len(findings) > mostNamed {
		s.notices = append(s.notices, fmt.Sprintf("lent folders hold %d more secrets that the command cannot read",
			len(findings)-mostNamed))
	}
}

func describe(findings []lent.Finding) (kept protocol.Kept) {
	for _, finding := range findings {
		note := protocol.Note{Path: finding.Path, Reason: finding.Rule}
		if finding.Masked == nil {
			kept.Withheld = append(kept.Withheld, note)
		} else {
			kept.Masked = append(kept.Masked, note)
		}
	}
	return kept
}

// addCovers covers each finding in every mount that shows it. It comes after mapOwners.
func (plan *blueprint) addCovers(scratch string) (err error) {
	for i := range plan.Mounts {
		m := &plan.Mounts[i]
		if m.Kind != overlay && !m.showsNode() {
			continue
		}
		c := coverer{source: m.Source, target: m.Target, dir: filepath.Join(scratch, "covers-"+strconv.Itoa(i))}
		if m.Sent {
			c.owner = &plan.Identity.Host
		}
		if m.Covers, err = c.cover(plan.findings); err != nil {
			return err
		}
		if m.Kind == overlay && len(m.Covers) > 0 {
			m.CoverLayer = c.layer()
			// A file system that takes no whiteout takes no overlay's changes either, and init says so.
			if c.fillLayer(plan.findings) != nil {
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
	owner *Owner
}

// each calls do for the findings in the folder, with their paths below it. It passes over one that has gone since the search.
func (c coverer) each(findings []lent.Finding, do func(finding lent.Finding, name string) error) error {
	for _, finding := range findings {
		if finding.Path == c.source || !within(finding.Path, c.source) {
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
func (c coverer) cover(findings []lent.Finding) (covers []Bind, err error) {
	err = c.each(findings, func(finding lent.Finding, name string) error {
		standIn := filepath.Join(c.dir, strconv.Itoa(len(covers)))
		if err := c.makeLike(finding.Path, standIn, finding.Masked); err != nil {
			return err
		}
		covers = append(covers, Bind{Source: standIn, Target: c.target + name})
		return nil
	})
	return covers, err
}

func (c coverer) layer() string { return filepath.Join(c.dir, "layer") }

// fillLayer lays it out as source is, with a masked copy or a whiteout for each finding.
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
	if isFolder(c.layer() + name) {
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

// mountCovers is init's part, for a folder that is shown read-only.
func (r *rootTree) mountCovers(m mount) error {
	for _, cover := range m.Covers {
		// EROFS says that it has gone since the search, so that a mount point would have to be made.
		if err := r.bind(cover.Source, cover.Target, readOnlyAttrs); err != nil && err != unix.EROFS && !r.isClosed(cover.Target) {
			return fmt.Errorf("covering %s: %w", cover.Target, err)
		}
	}
	return nil
}

// isClosed reports whether a folder above target is closed even to init.
func (r *rootTree) isClosed(target string) bool {
	_, err := os.Lstat(r.staged(target))
	return errors.Is(err, fs.ErrPermission)
}
