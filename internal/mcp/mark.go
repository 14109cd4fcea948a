package mcp

import (
	"slices"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/format1"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/state"
)

// marksOf returns the marks of a server. A mark is a short digest of the server's checkout and settings, and starts
// the name of each of its runs and sessions. The first is for new ones, and a second is the one of state format 1.
func marksOf(folder config.Folder, options ferry.Options, cfg *config.Config) []string {
	mark := func(digest string) string { return "mcp-" + digest[:8] }
	flags := settings.Copy[settings.Values](options)
	// The flags also count by themselves, since some mean more than the same key does:
	// --sandbox ns sets the config's image aside, and a relative path starts at another folder.
	parts := entries("flag", flags.Canonical())
	parts = append(parts, entries("option", flags.Over(cfg.RunAsTyped()).Canonical())...)
	for _, chain := range cfg.Toolchains {
		lists := settings.Canonical{}
		lists.Set("lend", chain.Lend...)
		lists.Set("caches", chain.Caches...)
		lists.Set("hide", chain.Hide...)
		lists.Set("dependencies", chain.Dependencies...)
		parts = append(parts, entries("tools."+chain.Name, lists)...)
	}
	slices.Sort(parts)
	marks := []string{mark(state.Key(folder.Root, folder.Subfolder, settings.Entry(parts...)))}
	if digest, ok := format1.ServerDigest(folder, flags, cfg); ok {
		marks = append(marks, mark(digest))
	}
	return marks
}

// entries returns one text for each name in c, in any order.
func entries(kind string, c settings.Canonical) (texts []string) {
	for name, values := range c {
		texts = append(texts, settings.Entry(append([]string{kind, name}, values...)...))
	}
	return texts
}
