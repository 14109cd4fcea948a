package landing

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/ferry/ferry/internal/landing/plan"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// An editor makes random edits, each with a word that appears nowhere else.
type editor struct {
	t     *rapid.T
	side  string
	words int
}

func (e *editor) word() string {
	e.words++
	return fmt.Sprintf("%s%d.", e.side, e.words)
}

func (e *editor) edit(before layout, most int) layout {
	l := before.with(nil)
	for range rapid.IntRange(1, most).Draw(e.t, "edits") {
		name := rapid.SampledFrom([]string{"a", "b", "c", "a/a", "a/b", "b/a", "a/a/a"}).Draw(e.t, "name")
		kind := rapid.SampledFrom([]string{"line", "line", "line", "line", "mode", "text", "binary", "link", "folder", "delete"}).
			Draw(e.t, "kind")
		content, exists := l[name]
		mode, data := parseContent(name, content)
		switch isFile := exists && mode.IsFile(); {
		case isFile && kind == "line":
			text := strings.Split(data, "\n")
			text[rapid.IntRange(0, len(text)-1).Draw(e.t, "line")] = e.word()
			l[name] = strings.TrimSuffix(content, data) + strings.Join(text, "\n")
		case isFile && kind == "mode" && mode == object.File:
			l[name] = "+x " + data
		case isFile && kind == "mode":
			l[name] = data
		default:
			maps.DeleteFunc(l, func(path, _ string) bool {
				return path == name || strings.HasPrefix(path, name+"/") || strings.HasPrefix(name, path+"/")
			})
			l = l.with(e.replacement(name, kind))
		}
	}
	return l
}

func (e *editor) replacement(name, kind string) layout {
	switch kind {
	case "delete":
		return nil
	case "folder":
		return layout{name + "/": ""}
	case "link":
		return layout{name: "-> " + e.word()}
	case "binary":
		return layout{name: "\x00\n" + e.word()}
	}
	text := ""
	for range 6 {
		text += e.word() + "\n"
	}
	return layout{name: text}
}

// expectWords checks that every word that side wrote in wrote is at its path in now.
func expectWords(t *rapid.T, side string, wrote, now layout) {
	for path, content := range wrote {
		for word := range strings.FieldsSeq(content) {
			if strings.HasPrefix(word, side) && !strings.Contains(now[path], word) {
				t.Fatalf("%s lost %q: it holds %q", path, word, now[path])
			}
		}
	}
}

func TestPromise4RandomEditsLoseNothing(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "4", "rapid.checks": "600", "rapid.nofailfile": "true"} {
		if option := flag.Lookup(name); option.Value.String() == option.DefValue {
			_ = option.Value.Set(value)
		}
	}
	dir := memoryDir(t)
	rapid.Check(t, func(t *rapid.T) {
		sent := (&editor{t: t, side: "sent"}).edit(nil, 8)
		returned, here := (&editor{t: t, side: "run"}).edit(sent, 4), (&editor{t: t, side: "user"}).edit(sent, 3)
		s := newScene(t, dir, sent, returned, here)
		s.Resolve = rapid.SampledFrom([]Resolve{Hold, Markers, Theirs}).Draw(t, "resolve")
		if len(s.do(apply).Conflicts) > 0 {
			s.expect("held", here)
			return
		}
		landed := s.read()
		expectWords(t, "run", returned, landed)
		if s.Resolve != Theirs {
			expectWords(t, "user", here, landed)
		}
		for _, change := range s.Changes {
			if !change.New.Exists() && !isFolderPath(change.Path) && landed[change.Path] != "" {
				t.Fatalf("%s was not deleted", change.Path)
			}
		}
		for path, content := range here {
			touched := slices.ContainsFunc(s.Changes, func(c tree.Change) bool { return plan.Name(c.Path) == plan.Name(path) })
			if got, ok := landed[path]; !touched && (!ok || got != content) {
				t.Fatalf("%s is no part of the result, and changed", path)
			}
		}
		s.lands(apply)
		s.expect("applied twice", landed)

		s.Resolve = Hold
		if rapid.Bool().Draw(t, "undo at once") {
			s.lands(undo)
			s.expect("undone", here)
			return
		}
		later := (&editor{t: t, side: "later"}).edit(landed, 2)
		for path := range landed {
			s.write(layout{path: gone})
		}
		if s.write(later); len(s.do(undo).Conflicts) > 0 {
			s.expect("undo held", later)
		} else {
			expectWords(t, "later", later, s.read())
		}
	})
}
