//go:build linux

package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/lent"
)

// blueprint is all that init needs to build a sandbox.
type blueprint struct {
	Identity identity
	Stage    string  // an empty node folder on which the new root is assembled
	Mounts   []mount // parents first
	Etc      map[string]string
	Path     []pathEntry

	lent *lending
	// findings are the secrets in the lent folders.
	findings []lent.Finding
	// trees has a descriptor for each of Mounts that is Sent.
	trees []int
	// notices are for the user.
	notices []string
	// relent says that an unchanged dependency folder has lost its layer.
	relent bool
}

type mountKind int

const (
	readOnly mountKind = iota // the node's Source
	writable                  // the node's Source
	folderOf                  // the user's Source, which may be a file
	overlay                   // the node's Source, copy-on-write
	symlink                   // to Source
	alias                     // the sandbox's own Source, once more
	text                      // a file that holds Source
	mask                      // something empty, over the node's Source
)

type mount struct {
	Kind           mountKind
	Source, Target string
	// Sent says that a mount of Source comes from outside, with its owner changed.
	Sent     bool
	Writable bool // of folderOf
	// InFolder says that Target lies in a folderOf, where nothing may be replaced.
	InFolder bool

	// Upper takes an overlay's changes, and Work is the kernel's. If there is no
	// overlay Source is lent read-only if Readable, which is news unless Quiet.
	Upper, Work     string
	Readable, Quiet bool
	// Nested says that Source has mounts in it.
	Nested bool

	// Covers hide the secrets in Source. In an overlay, the folder CoverLayer does.
	Covers     []Bind
	CoverLayer string

	// stamp sums up a Source whose Upper must not outlive a change to it.
	stamp string
	// mapped asks for Sent if Source is closed to others.
	mapped bool
	// certain says that a mask is needed, whatever is mounted around it.
	certain bool
}

// draw decides what a sandbox shows, and returns its environment, less PATH.
func draw(config Config, id identity) (*blueprint, []string, error) {
	for _, folder := range []*string{&config.Workspace, &config.Home, &config.Scratch} {
		resolved, ok := resolve(*folder)
		if !ok {
			return nil, nil, fmt.Errorf("the folder %q is missing", *folder)
		}
		*folder = resolved
	}
	l, err := lendAll(config)
	if err != nil {
		return nil, nil, err
	}
	// The search goes on beside the rest, and has ended when draw returns.
	folders := l.lentFolders(config.Tools)
	search := sync.OnceValues(func() ([]lent.Finding, error) { return config.search(folders) })
	go search()
	defer search()
	own, err := ownMounts(config, l)
	if err != nil {
		return nil, nil, err
	}
	layout, err := l.layOut(config.Layout)
	if err != nil {
		return nil, nil, err
	}
	shell := l.user.shellInside(l.view)
	plan := &blueprint{
		Identity: id, Stage: filepath.Join(config.Scratch, "root"), Mounts: l.mounts(slices.Concat(own, l.own, layout)),
		Etc: etcFiles(l.user.name, l.home, shell, id.Inside), Path: l.path, lent: l,
	}
	if err := os.Mkdir(plan.Stage, 0o700); err != nil {
		return nil, nil, err
	}
	if err := plan.mapOwners(); err != nil {
		plan.close()
		return nil, nil, err
	}
	if err := plan.addLayers(config); err != nil {
		plan.close()
		return nil, nil, err
	}
	plan.findings, err = search()
	if err == nil {
		err = plan.addCovers(config.Scratch)
	}
	if err != nil {
		plan.close()
		return nil, nil, err
	}
	// Filling a tree removes what it does not know, mount points too.
	if len(layout) > 0 || slices.ContainsFunc(plan.Mounts, func(m mount) bool { return m.Kind == alias || m.inTree() }) {
		config.awaitTrees()
	}
	return plan, append([]string{"HOME=" + l.home, "USER=" + l.user.name, "LOGNAME=" + l.user.name, "SHELL=" + shell}, l.env...), nil
}

func (m mount) inTree() bool { return m.Kind == overlay && within(m.Target, workspaceDir) }

func (c Config) awaitTrees() {
	if c.Filled != nil {
		<-c.Filled
	}
}

// ownMounts are those of the run's own folders.
func ownMounts(config Config, l *lending) ([]mount, error) {
	own := []mount{{Kind: writable, Source: config.Workspace, Target: workspaceDir}, {Kind: writable, Source: config.Home, Target: l.home}}
	for name, target := range map[string]string{"tmp": "/tmp", "var-tmp": "/var/tmp"} {
		source := filepath.Join(config.Scratch, name)
		if err := os.Mkdir(source, 0o700); err != nil {
			return nil, err
		}
		if err := os.Chmod(source, os.ModeSticky|0o777); err != nil {
			return nil, err
		}
		own = append(own, mount{Kind: writable, Source: source, Target: target})
	}
	for _, bind := range config.ReadOnly {
		target := filepath.Clean(bind.Target)
		if !strings.HasPrefix(target, ferryDir+"/") || slices.Contains([]string{Program, nodeProfile, ownEtc, ShownDir}, target) {
			return nil, fmt.Errorf("%q is no free path under %s", bind.Target, ferryDir)
		}
		own = append(own, mount{Kind: readOnly, Source: bind.Source, Target: target})
	}
	if config.Shown != "" {
		own = append(own, mount{Kind: readOnly, Source: config.Shown, Target: ShownDir})
	}
	if profile, ok := resolve("/etc/profile"); ok && l.shows(profile) {
		own = append(own, mount{Kind: readOnly, Source: profile, Target: nodeProfile})
	}
	return own, nil
}
