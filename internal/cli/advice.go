package cli

import (
	"slices"
	"strings"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/toolchain"
)

// advise says, after a command has failed, what ferry kept from it.
func (p *printer) advise(r *ferry.Result) {
	for _, hidden := range r.Hidden {
		if hidden.Kind == ferry.NoteFolderLent {
			p.warn("the command failed; %s is lent, so it can be emptied but not removed; %s leaves it out", hidden.Path, hidden.Reason)
		} else {
			p.warn("the command failed, and the sandbox hides %s; %s lends it", hidden.Path, hidden.Reason)
		}
	}
	missed := slices.DeleteFunc(slices.Clone(r.Withheld), func(w ferry.Withheld) bool { return w.InHistory || w.Lent })
	if len(missed) == 0 {
		return
	}
	// A file of variables is what a command is most likely to miss.
	first := missed[max(slices.IndexFunc(missed, func(w ferry.Withheld) bool { return holdsVariables(w.Path) }), 0)].Path
	ways := "--allow " + toolchain.Quote(ignore.Literal(first)) + " sends it, --stand-in " + toolchain.Quote(first) +
		"=FILE another in its place"
	if holdsVariables(first) {
		ways += ", --env-file " + toolchain.Quote(first) + " its variables"
	}
	p.say("the command failed; if it needs %s: %s", first, ways)
}

func holdsVariables(path string) bool {
	return strings.HasSuffix(path, ".env") || strings.Contains("/"+path, "/.env.")
}
