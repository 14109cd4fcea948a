package workspace

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ferry/ferry/internal/tree"
)

// targets are the files that a tree's build rules may remake when they are older than another. The rules are only skimmed.
// To take a source for a target merely costs a longer build.
type targets struct {
	// names has the last parts of the paths that are spelt out, and patterns the texts between the wildcards of the others.
	names    map[string]bool
	patterns map[string][]string
	// values has the words of each of make's variables, and used says which of those have been added.
	values map[string][]string
	used   map[string]bool
	words  []string
}

type ruleSyntax struct{ assignment, rule, variable, wildcard, word, output *regexp.Regexp }

var syntax = sync.OnceValue(func() ruleSyntax {
	return ruleSyntax{
		assignment: regexp.MustCompile(`^(?:export |override )?\s*([\w.-]+)\s*[:+?!]*=(.*)`),
		rule:       regexp.MustCompile(`^([^\t#=][^#=]*?)&?::?(?:[^=]|$)`),
		variable:   regexp.MustCompile(`\$[({]([\w.-]+)[)}]`),
		wildcard:   regexp.MustCompile(`[%*]|\$[({][^)}]*[)}]|\{\w*\}`),
		word:       regexp.MustCompile(`(?:\$[({][\w.-]+[)}]|\{\w*\}|[^\s,:='"$(){}\[\]])+`),
		output:     regexp.MustCompile(`(?im)(?:outputs?|byproducts|generates|^\s*file |^build )\W*(.*\n?.*)`),
	}
})

// readTargets skims the rules among files.
func readTargets(files tree.Manifest, read func(path string) []byte) *targets {
	t := &targets{names: map[string]bool{}, patterns: map[string][]string{}, values: map[string][]string{}, used: map[string]bool{}}
	for _, file := range files {
		name := strings.ToLower(tree.Base(file.Path))
		if isMakefile(name) {
			t.skimMakefile(string(read(file.Path)))
		} else if hasOtherRules(name) {
			t.skimOther(string(read(file.Path)))
		}
	}
	for _, word := range t.words {
		t.add(word)
	}
	return t
}

func isMakefile(name string) bool {
	return slices.Contains([]string{"makefile", "gnumakefile", "bsdmakefile", "mkfile"}, stem(name)) ||
		slices.Contains([]string{".mk", ".mak", ".make"}, filepath.Ext(name))
}

func hasOtherRules(name string) bool {
	return slices.Contains([]string{"cmakelists", "meson", "rakefile", "snakefile", "taskfile", "jakefile"}, stem(name)) ||
		slices.Contains([]string{".cmake", ".ninja", ".rake", ".smk", ".gyp", ".gn"}, filepath.Ext(name))
}

// skimMakefile notes the words before each rule's colon, and what each variable is set to.
func (t *targets) skimMakefile(text string) {
	joined := strings.NewReplacer("\\\r\n", " ", "\\\n", " ").Replace(text)
	for line := range strings.Lines(joined) {
		if set := syntax().assignment.FindStringSubmatch(line); set != nil {
			t.values[set[1]] = append(t.values[set[1]], syntax().word.FindAllString(set[2], -1)...)
		} else if rule := syntax().rule.FindStringSubmatch(line); rule != nil {
			t.words = append(t.words, syntax().word.FindAllString(rule[1], -1)...)
		}
	}
}

// skimOther notes the words that follow one such as "output", up to the end of the next line.
func (t *targets) skimOther(text string) {
	for _, found := range syntax().output.FindAllStringSubmatch(text, -1) {
		t.words = append(t.words, syntax().word.FindAllString(found[1], -1)...)
	}
}

func (t *targets) add(word string) {
	variable := syntax().variable.FindStringSubmatch(word)
	if variable != nil && strings.HasSuffix(word, variable[0]) && !t.used[variable[1]] {
		t.used[variable[1]] = true
		for _, value := range t.values[variable[1]] {
			t.add(value)
		}
	}
	if name := filepath.Base(word); !syntax().wildcard.MatchString(name) {
		t.names[name] = true
	} else if parts := syntax().wildcard.Split(strings.TrimPrefix(word, "./"), -1); strings.Trim(strings.Join(parts, ""), "/.") != "" {
		t.patterns[word] = parts
	}
}

// has reports whether the file at path may be a target.
func (t *targets) has(path string) bool {
	if t.names[tree.Base(path)] {
		return true
	}
	for _, parts := range t.patterns {
		isMissing := func(part string) bool { return !strings.Contains("/"+path, part) }
		if strings.HasSuffix(path, parts[len(parts)-1]) && !slices.ContainsFunc(parts, isMissing) {
			return true
		}
	}
	return false
}
