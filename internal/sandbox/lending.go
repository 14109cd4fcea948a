//go:build linux

package sandbox

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/lent"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/toolchain"
)

// lending is what a sandbox borrows from the node. Working it out changes nothing.
type lending struct {
	*view
	user      account
	checkouts []string
	// own are the mounts beside those of the view.
	own   []mount
	loans []Loan
	// dependencies are the lent folders of the checkouts.
	dependencies []lent.Folder
	// nodePath is the PATH as it was given, and path what is left of it.
	nodePath []string
	path     []pathEntry
	env      []string
}

func lendAll(config Config) (*lending, error) {
	l := &lending{user: currentAccount()}
	l.view = newView(l.user.homes, append([]string{config.Workspace, config.Home, config.Scratch}, config.Hide...))
	tools, places := config.Tools, slices.Clone(l.hidden)
	for _, chain := range tools.Toolchains {
		for _, secret := range chain.Hide {
			l.hide(l.onNode(secret))
		}
	}
	if err := l.lendNamed(tools); err != nil {
		return nil, err
	}
	needs := toolchain.Needs{Languages: tools.Languages, Pins: tools.Pins, Offline: tools.Offline, Installs: tools.Installs}
	for _, checkout := range tools.Checkouts {
		needs.Checkout = cmp.Or(needs.Checkout, checkout.Path)
		needs.Environments = append(needs.Environments, l.lendCheckout(checkout)...)
	}
	l.nodePath = filepath.SplitList(cmp.Or(config.Path, defaultPath))
	kit := toolchain.Survey(toolchain.Machine{
		Home: l.onNode("~/"), Path: l.nodePath, Getenv: getenvOver(config.Variables), Shown: l.shows, Barred: l.bars,
	}, needs)
	for _, secret := range kit.Secrets {
		l.hide(secret)
	}
	for _, tool := range kit.Tools {
		// The checkout's parent on the PATH would show its neighbours.
		if real, links := follow(tool.Path); tool.Name != toolchain.OnPath || l.shows(real) || !holdsAny(real, places) {
			l.lendTool(tool.Name, real, links)
		}
	}
	for _, chain := range tools.Toolchains {
		for _, cache := range chain.Caches {
			kit.Caches = append(kit.Caches, toolchain.Cache{Name: chain.Name, Path: l.onNode(cache), Usual: l.onNode(cache), Readable: true})
		}
	}
	for _, cache := range kit.Caches {
		l.lendCache(cache)
	}
	for name, content := range kit.Files {
		if parent, _ := follow(filepath.Dir(l.onNode(name))); parent != "" && !strings.HasPrefix(name, "~/") {
			name = filepath.Join(parent, filepath.Base(name))
		}
		l.own = append(l.own, mount{Kind: text, Source: content, Target: l.inside(name)})
	}
	if l.path, l.env = l.pathInside(), kit.Env; len(needs.Environments) > 0 {
		// A package's install script may look for the repository above it.
		l.env = append(l.env, "GIT_DISCOVERY_ACROSS_FILESYSTEM=1")
	}
	return l, nil
}

func getenvOver(variables []string) func(string) string {
	return func(name string) string {
		for _, variable := range variables {
			if value, ok := strings.CutPrefix(variable, name+"="); ok {
				return value
			}
		}
		return os.Getenv(name)
	}
}

// onNode expands a path that may start with "~/" to one of the node's, and
// inside to one of the sandbox's.
func (l *lending) onNode(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok && len(l.user.homes) > 0 {
		return filepath.Join(l.user.homes[0], rest)
	}
	return name
}

func (l *lending) inside(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(l.home, rest)
	}
	return filepath.Clean(name)
}

// lendNamed lends what the user has asked for by name.
func (l *lending) lendNamed(tools protocol.Tools) error {
	for _, name := range tools.Folders {
		real, links := follow(l.onNode(name))
		if real == "" {
			return fault.New(fault.Uncontained, "--tool: the node has no %q", name).
				WithHint("give a path on the node; '~/…' in quotes starts at its user's home")
		}
		if !l.lendTool("--tool", real, links) {
			return fault.New(fault.Uncontained, "--tool: %q is not lent, since it is or holds the home, lies in the checkout or in ferry's state, or holds sockets or devices", name).
				WithHint("name the tool's own folder; --include sends an ignored folder of the checkout")
		}
		l.named = append(l.named, real)
	}
	for _, chain := range tools.Toolchains {
		for _, name := range chain.Lend {
			if real, links := follow(l.onNode(name)); l.lendTool(chain.Name, real, links) {
				l.named = append(l.named, real)
			}
		}
	}
	return nil
}

// lendTool shows a real path read-only, with the symlinks that lead to it.
func (l *lending) lendTool(name, real string, links []mount) bool {
	if real == "" {
		return false
	}
	if !l.shows(real) {
		if !l.lend(real) {
			return false
		}
		l.loans = append(l.loans, Loan{Path: real, For: name})
	}
	l.keepLinks(links)
	return true
}

func (l *lending) lendCache(cache toolchain.Cache) {
	real, links := follow(cache.Path)
	if !isFolder(real) || !l.mayLend(real) || cache.Installs && !l.shows(real) {
		return
	}
	target := l.inside(cache.Usual)
	if usual, _ := resolve(l.onNode(cache.Usual)); usual == real {
		target = real
		l.keepLinks(links)
	}
	l.loans = append(slices.DeleteFunc(l.loans, func(loan Loan) bool { return loan.Path == real }), Loan{Path: real, For: cache.Name, Writable: true})
	l.own = append(l.own, mount{Kind: overlay, Source: real, Target: target, Readable: cache.Readable, Quiet: cache.Installs})
}

// lendCheckout makes the checkout's path lead to its copy, and lends its
// dependency folders there. It returns those.
func (l *lending) lendCheckout(checkout protocol.Checkout) (folders []string) {
	copied := path.Join(workspaceDir, checkout.Tree)
	if root := checkout.Path; root == copied {
		l.checkouts = append(l.checkouts, root)
	} else if !withinAny(root, reservedFolders) && !withinAny(root, l.checkouts) && !within(l.home, root) && !holdsAny(root, privateFolders) {
		l.checkouts = append(l.checkouts, root)
		l.own = append(l.own, mount{Kind: alias, Source: copied, Target: root})
	}
	for _, name := range checkout.Dependencies {
		folder := filepath.Join(checkout.Path, name)
		if real, _ := resolve(folder); real != folder || !within(folder, checkout.Path) {
			continue
		}
		folders = append(folders, folder)
		searched := lent.Folder{Path: folder, As: path.Clean(name), Withhold: checkout.Withhold, Allow: checkout.Allow}
		l.dependencies = append(l.dependencies, searched)
		l.loans = append(l.loans, Loan{Path: folder, For: "dependencies", Writable: true})
		l.own = append(l.own, mount{Kind: overlay, Source: folder, Target: path.Join(copied, name), Readable: true, stamp: checkout.Stamp})
	}
	return folders
}

// TryLending starts and closes a sandbox in a folder that it makes under
// scratch, and returns its notices. Check says why none starts.
func TryLending(scratch string, config Config) []string {
	dir, err := os.MkdirTemp(scratch, "check-")
	if err != nil {
		return nil
	}
	defer func() { _ = state.RemoveAll(dir) }()
	config.Workspace, config.Home, config.Scratch, config.Layers = dir+"/workspace", dir+"/home", dir+"/scratch", dir+"/layers"
	for _, folder := range []string{config.Workspace, config.Home, config.Scratch} {
		_ = os.Mkdir(folder, 0o755) // Start finds one that is missing
	}
	s, err := Start(config)
	if err != nil {
		return nil
	}
	_ = s.Close()
	return s.Notices()
}

// Lent lists what a built-in sandbox with this config would borrow from this
// machine, beside the system folders.
func Lent(config Config) ([]Loan, error) {
	l, err := lendAll(config)
	if err != nil {
		return nil, err
	}
	for _, m := range l.own {
		if m.Kind == text && !l.shows(m.Target) {
			l.loans = append(l.loans, Loan{Path: m.Target, For: Settings, Writable: true})
		}
	}
	slices.SortFunc(l.loans, func(a, b Loan) int { return strings.Compare(a.Path, b.Path) })
	return l.loans, nil
}
