//go:build linux

package lent

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/internal/secret"
)

// receipts are what package managers write in a dependency folder once they have installed.
var receipts = []string{
	".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", "modules.txt", "composer/installed.json",
	"lib/*/site-packages/*.dist-info", "*/lib/*.dist-info", "conda-meta/*.json", "envs/*/conda-meta/*.json",
	"ruby/*/specifications/*.gemspec", "bundle/ruby/*/specifications/*.gemspec",
}

// keyExtensions mark the files of an installed package that its code or tests may load.
var keyExtensions = []string{".pem", ".key", ".p12", ".pfx"}

// A judge decides the files of one Folder.
type judge struct {
	Folder
	// builtIn is for installed files, and rules for the others. The user's --withhold '*.json' does not mean every package's manifest.
	builtIn, rules *secret.Rules
	// installedAt returns when a package manager last finished here, or 0.
	installedAt func() int64
}

func newJudge(folder Folder) *judge {
	return &judge{
		Folder:      folder,
		builtIn:     secret.New(nil, folder.Allow),
		rules:       secret.New(folder.Withhold, folder.Allow),
		installedAt: sync.OnceValue(func() int64 { return lastReceipt(folder.Path) }),
	}
}

func lastReceipt(folder string) (changed int64) {
	for _, glob := range receipts {
		names, _ := fs.Glob(os.DirFS(folder), glob)
		for _, name := range names {
			var stat unix.Stat_t
			if unix.Lstat(filepath.Join(folder, name), &stat) == nil {
				changed = max(changed, stat.Ctim.Nano())
			}
		}
	}
	return changed
}

func (j *judge) isSuspect(name string) bool { return j.builtIn.Suspect(j.As + "/" + name) }

// isAlwaysWatched reports whether a file's name makes it a likely place for somebody to write a secret.
func (j *judge) isAlwaysWatched(name string) bool {
	return secret.MayHoldSettings(name) || j.isSuspect(name)
}

// isInstalled reports whether a file is as a package manager left it. oldest is the earliest time of change in its folder.
func (j *judge) isInstalled(e entry, oldest int64) bool {
	// A package is unpacked within this time. A file that changed later than that was edited, even if another install has followed.
	const unpacking = int64(10 * time.Minute)
	top, _, _ := strings.Cut(e.name, "/")
	switch folder := path.Dir(e.name); {
	case j.Kind == Downloaded:
		return true
	case folder == "." || folder == "bin" || path.Base(folder) == ".git":
		return false // people keep variables in bin/activate, and a remote's URL may hold a login
	case top[0] == '.' && top != ".pnpm" && top != ".store":
		return false // tools keep what they have made of the project in such folders
	case e.stat.Nlink > 1:
		return e.stat.Mtim.Nano() <= j.installedAt() // pnpm and uv link from a store, and each new link moves the time of change
	}
	return e.stat.Ctim.Nano() <= min(j.installedAt(), oldest+unpacking)
}

// decide returns how closely to watch a file, and a Finding if the command must not read it as it is.
func (j *judge) decide(e entry, oldest int64) (level interest, finding *Finding, err error) {
	switch {
	case !j.isInstalled(e, oldest):
		level = edited
		finding, err = j.examine(e, j.rules, secret.Committed)
	case j.isSuspect(e.name) && !slices.Contains(keyExtensions, path.Ext(e.name)):
		finding, err = j.examine(e, j.builtIn, secret.Pushed)
	}
	if err != nil && !isOutOfReach(err) {
		return level, nil, fmt.Errorf("%s: %w", j.absolute(e.name), err)
	}
	if finding != nil || j.isAlwaysWatched(e.name) {
		level = always
	}
	return level, finding, nil
}

func (j *judge) examine(e entry, rules *secret.Rules, standing secret.Standing) (*Finding, error) {
	full := j.absolute(e.name)
	judgedAs := j.As + "/" + e.name
	opened, err := os.OpenFile(full, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	if !rules.Suspect(judgedAs) && isProgramOrData(opened, e.stat.Size) {
		return nil, nil
	}
	if e.stat.Size > secret.MaxMasked {
		verdict, err := rules.ExamineStream(judgedAs, standing, opened)
		if verdict.Rule == "" {
			return nil, err
		}
		return &Finding{Path: full, Rule: verdict.Rule}, err
	}
	content := bytes.NewBuffer(make([]byte, 0, e.stat.Size+bytes.MinRead))
	if _, err := content.ReadFrom(opened); err != nil {
		return nil, err
	}
	switch ruling := rules.Examine(judgedAs, standing, content.Bytes()); {
	case ruling.Rule != "":
		return &Finding{Path: full, Rule: ruling.Rule}, nil
	case len(ruling.Finds) > 0:
		return &Finding{Path: full, Rule: ruling.Finds[0].Rule, Masked: secret.Scramble(content.Bytes(), ruling.Finds)}, nil
	}
	return nil, nil
}

// isProgramOrData reports whether a file is compiled code, or binary and too large to be a key or settings in UTF-16.
func isProgramOrData(content io.ReaderAt, size int64) bool {
	const largestSettings = 256 << 10
	head := make([]byte, 512)
	n, _ := content.ReadAt(head, 0) // reading the rest meets any error again
	return bytes.HasPrefix(head, []byte("\x7fELF")) || size > largestSettings && bytes.IndexByte(head[:n], 0) >= 0
}

// repositoriesOf returns the folder of objects of each repository in the Folder that tracks one of findings.
// Other repositories stay whole, since tools such as Flutter and Mix ask git for their version.
func (f Folder) repositoriesOf(findings []Finding) (repositories []Finding) {
	for _, finding := range findings {
		for top := filepath.Dir(finding.Path); len(top) >= len(f.Path) && top != "/"; top = filepath.Dir(top) {
			index, err := os.ReadFile(filepath.Join(top, ".git", "index"))
			if err != nil {
				continue
			}
			// Version 4 of the index spells only the end of each path.
			name := finding.Path[len(top)+1:]
			if bytes.Contains(index, []byte(name+"\x00")) || bytes.HasPrefix(index, []byte("DIRC\x00\x00\x00\x04")) {
				repositories = append(repositories, Finding{Path: filepath.Join(top, ".git", "objects"), Rule: "history of " + name})
			}
			break
		}
	}
	return repositories
}
