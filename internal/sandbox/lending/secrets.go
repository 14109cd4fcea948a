//go:build linux

package lending

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/lent"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/control"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// Secrets are what a search has found in the lent folders.
type Secrets []lent.Finding

// Search returns the secrets in the folders that the plan lends. It only reads the plan, so it may run beside other methods.
func (p *Plan) Search(config sandbox.Config) (Secrets, error) {
	return search(config, p.searchedFolders(config.Tools))
}

// KeptFrom names the secrets in the folders that Loans lists.
func KeptFrom(config sandbox.Config) (protocol.Kept, error) {
	p, err := NewPlan(config)
	if err != nil {
		return protocol.Kept{}, err
	}
	secrets, err := p.Search(config)
	return secrets.Kept(), err
}

func search(config sandbox.Config, folders []lent.Folder) (Secrets, error) {
	if config.Search == nil {
		config.Search = lent.Begin(lent.Memory{})
	}
	findings, err := config.Search(folders)
	if err != nil {
		return nil, fault.New(fault.Uncontained, "cannot search a lent folder for secrets: %w; the command was not started", err).
			WithHint("mend that, or leave the folder out: %s leaves out caches and dependency folders", protocol.NoLendFlag)
	}
	return findings, nil
}

// outsideCheckout says how a real folder outside the checkout is searched. The user's --withhold does not apply there.
func outsideCheckout(real string, kind lent.Kind, tools protocol.Tools, homes []string) lent.Folder {
	return lent.Folder{Path: real, Kind: kind, As: "~" + real[len(sys.Innermost(real, homes)):], Allow: tools.Allow}
}

// searchedFolders returns the lent folders. A file that is lent by itself is not searched: it is a program, or the user has named it.
func (p *Plan) searchedFolders(tools protocol.Tools) []lent.Folder {
	folders := slices.Clone(p.dependencies)
	for _, real := range p.named {
		folders = append(folders, outsideCheckout(real, lent.Own, tools, p.homes))
	}
	for _, loan := range p.loans {
		if slices.ContainsFunc(folders, func(f lent.Folder) bool { return f.Path == loan.Path }) {
			continue
		}
		kind := lent.Downloaded
		inConfig := slices.ContainsFunc(tools.Toolchains, func(chain protocol.Toolchain) bool { return chain.Name == loan.For })
		onPath := slices.ContainsFunc(p.path, func(entry control.PathEntry) bool { return entry.Real == loan.Path })
		if inConfig || onPath {
			kind = lent.Own
		}
		folders = append(folders, outsideCheckout(loan.Path, kind, tools, p.homes))
	}
	for i, folder := range folders {
		folders[i].Skip = slices.DeleteFunc(slices.Clone(p.hidden), func(hidden string) bool { return !sys.Below(hidden, folder.Path) })
	}
	return slices.DeleteFunc(folders, func(folder lent.Folder) bool { return !paths.IsFolder(folder.Path) })
}

// Kept lists the secrets for the run's record.
func (s Secrets) Kept() (kept protocol.Kept) {
	for _, finding := range s {
		note := protocol.Note{Path: finding.Path, Reason: finding.Rule}
		if finding.Masked == nil {
			kept.Withheld = append(kept.Withheld, note)
		} else {
			kept.Masked = append(kept.Masked, note)
		}
	}
	return kept
}

// Notices tells the user of the first few secrets, if config asks for that.
func (s Secrets) Notices(config sandbox.Config) (notices []string) {
	const mostNamed = 3
	if !config.AnnounceKept {
		return nil
	}
	for _, finding := range s[:min(len(s), mostNamed)] {
		action := "masked"
		if finding.Masked == nil {
			action = "withheld"
		}
		notice := fmt.Sprintf("%s %q (%s), which lies in a lent folder; --allow GLOB lends it", action, finding.Path, finding.Rule)
		notices = append(notices, notice)
	}
	if len(s) > mostNamed {
		notices = append(notices, fmt.Sprintf("lent folders hold %d more secrets that the command cannot read", len(s)-mostNamed))
	}
	return notices
}
