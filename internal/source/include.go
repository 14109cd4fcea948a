package source

import "github.com/ferry/ferry/internal/ignore"

// includeRules returns the rules for the ignored paths that travel all the same.
//
// With NoProjectConfig the project has no say in what travels. In a repository
// all its files are tracked, and what is ignored there is the user's own. In a
// plain folder, such as an unpacked archive, any file may be the project's, so
// neither its .gitignore nor a folder's name keeps one home.
func (t *builder) includeRules() *ignore.Rules {
	var rules *ignore.Rules
	if !t.NoProjectConfig {
		rules = rules.With("", t.dir.ReadRules(".worktreeinclude"))
	} else if t.Repo == nil && t.Excludes == nil { // Excludes come from a repository around the folder
		rules = ignore.Globs([]string{"*"})
	}
	return rules.WithGlobs(t.Include)
}
