package source

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/tree"
)

// mayLinkToSecret reports whether a symlink's name could make its target a secret. A folder's name, such as .aws,
// does that only for some of the files in it.
func (t *builder) mayLinkToSecret(link string) bool {
	return strings.HasPrefix(tree.Base(link), ".") || t.Rules.Suspect(link) || t.Rules.Suspect(link+"/file")
}

func (t *builder) noteIgnoredLink(link string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ignoredLinks = append(t.ignoredLinks, link)
}

// followLinks finds the files that a symlink gives a secret's name. With
// .env -> settings/dev, that file is judged as .env would be.
func (t *builder) followLinks() {
	t.aliases = map[string]string{}
	links := slices.Sorted(slices.Values(t.ignoredLinks))
	for i := range t.files {
		if f := &t.files[i]; f.Stat.GitMode() == object.Symlink && t.mayLinkToSecret(f.Path) {
			links = append(links, f.Path)
		}
	}
	for _, link := range links {
		if target, inTree := t.resolve(link); inTree && target != "" {
			t.noteAliases(symlink{link, target})
		}
	}
	for _, link := range t.lost.links {
		if t.mayLinkToSecret(link.path) {
			t.noteAliases(link)
		}
	}
}

func (t *builder) noteAliases(link symlink) {
	if f := t.findFile(link.target); f != nil {
		t.noteAlias(f, link.path)
	}
	under := t.filesUnder(link.target + "/")
	for i := range under {
		t.noteAlias(&under[i], link.path+under[i].Path[len(link.target):])
	}
}

func (t *builder) noteAlias(f *file, name string) {
	if !f.Stat.GitMode().IsFile() || !t.Rules.Suspect(name) || t.Rules.Allowed(f.Path) || secret.IsTemplate(f.Path) {
		return
	}
	t.aliases[f.Path] = name
	f.Mark &^= contentMarks
}

// nameOf returns the name under which a file is judged.
func (t *builder) nameOf(f *file) string {
	if alias, ok := t.aliases[f.Path]; ok {
		return alias
	}
	return f.Path
}

// throughLink rewords a verdict that a file has under the name of a link.
func throughLink(verdict secret.Verdict, link string) secret.Verdict {
	if verdict.Rule != "" {
		verdict.Rule = fmt.Sprintf("%s, as %q links to it", verdict.Rule, link)
	}
	return verdict
}

// resolve returns the path in the tree that a symlink leads to.
func (t *builder) resolve(link string) (target string, inTree bool) {
	if t.dir != nil {
		full, err := filepath.EvalSymlinks(t.dir.Join(link))
		if err != nil {
			return "", false
		}
		return paths.Below(t.Root, full)
	}
	const mostHops = 8
	for range mostHops {
		f := t.findFile(link)
		if f == nil || f.Stat.GitMode() != object.Symlink {
			return link, true
		}
		_, text, err := object.ReadAll(f.repo.objects, f.ID, tree.MaxPath)
		link = path.Join(path.Dir(link), string(text))
		if err != nil || path.IsAbs(string(text)) || !filepath.IsLocal(link) {
			break
		}
	}
	return "", false
}

// judgeCommittedAliases gives a verdict to each committed file that is a secret under a link's name.
// The search of history knows only the file's own name.
func (t *builder) judgeCommittedAliases() {
	for target, alias := range t.aliases {
		f := t.findFile(target)
		if f.withheld() || !f.inGit() || f.repo.rulingOn(f.ID).Rule != "" {
			continue
		}
		standing := secret.Committed
		if f.isPushed() && secret.IsSample(alias) {
			standing = secret.Pushed
		}
		content, err := f.repo.objects.Open(f.ID)
		if err != nil {
			f.verdict.Rule = unreadable(err)
			continue
		}
		verdict, err := t.Rules.ExamineStream(alias, standing, content)
		_ = content.Close()
		if err != nil {
			f.verdict.Rule = unreadable(err)
		} else if verdict.Named {
			f.verdict = throughLink(verdict, alias)
		}
	}
}
