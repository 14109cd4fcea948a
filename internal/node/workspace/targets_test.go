package workspace

import (
	"testing"

	"github.com/ferry/ferry/internal/tree"
)

func TestRulesNameTheirTargetsAndNotTheirSources(t *testing.T) {
	for _, c := range []struct{ name, file, rules, target, source string }{
		{"a plain rule", "Makefile", "gen/a.go: a.proto\n\tcp main.go: x\n", "gen/a.go", "a.proto"},
		{"a recipe", "Makefile", "a.go:\n\techo main.go: x\n", "a.go", "main.go"},
		{"several targets, as Windows saves them", "GNUmakefile", "a.h \\\r\n  b.h &: c.y\r\n", "b.h", "c.y"},
		{"a pattern", "rules.mk", "%.pb.go: %.proto\n", "api/a.pb.go", "api/a.go"},
		{"a folder", "Makefile", "build/%: %.in\n", "build/a", "a.in"},
		{"variables", "Makefile", "A := $(B)\nB = $(A) docs/a.md\nSRC = a.c\n$(A): $(SRC)\n", "docs/a.md", "a.c"},
		{"a variable for the folder", "Makefile", "$(OUT)/%.h: %.def\n$(OUT)/%:\n", "x/a.h", "x/a.def"},
		{"a substitution", "Makefile", "GEN = $(patsubst %.y,%.tab.c,$(wildcard y/*))\n$(GEN): x\n", "a.tab.c", "a.c"},
		{"CMake", "CMakeLists.txt", "add_executable(a a.c)\nadd_custom_command(OUTPUT\n  ${D}/v.h\n  DEPENDS x)\n", "src/v.h", "a.c"},
		{"Rake", "Rakefile", "require 'b.rb'\nfile \"lib/a.rb\" do\nend\n", "lib/a.rb", "b.rb"},
	} {
		found := readTargets(tree.Manifest{{Path: c.file}}, func(string) []byte { return []byte(c.rules) })
		if !found.has(c.target) || found.has(c.source) {
			t.Errorf("%s: %s is a target: %v, and %s is one: %v", c.name, c.target, found.has(c.target), c.source, found.has(c.source))
		}
	}
}
