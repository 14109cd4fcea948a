package recipe

import (
	"bytes"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/tree"
)

func TestABuildGetsWhatItNamesAndObeysWhatARunCanSee(t *testing.T) {
	const all = "a.txt b.md src/ src/main.go"
	cases := map[string]struct{ dockerfile, sent, obeyed string }{
		"nothing":             {"FROM x\nRUN true", "", ""},
		"a file before a RUN": {"FROM x\nCOPY a.txt /\nRUN true", "a.txt", "a.txt"},
		"all after the RUN":   {"FROM x\nCOPY a.txt /\nRUN true\nCOPY . .", all, "a.txt"},
		"a folder":            {"FROM x\nadd --chown=1 ./src/ /src\nrun true", "src/ src/main.go", "src/ src/main.go"},
		"a glob":              {"FROM x\nCOPY *.md src/*.c /", "b.md src/", ""},
		"JSON":                {"FROM x\nCOPY [\"a.txt\", \"b.md\", \"/to here/\"]", "a.txt b.md", ""},
		"continued lines":     {"\uFEFFFROM x\r\nCOPY a.txt \\\r\n# note\r\n\r\n  b.md /\r\n", "a.txt b.md", ""},
		"another escape":      {"# escape=`\nFROM x\nCOPY a.txt `\n b.md /", "a.txt b.md", ""},
		"another stage":       {"FROM x\nCOPY --from=y a.txt /\nRUN true", "", ""},
		"a URL":               {"FROM x\nADD https://example.com/a.txt /", "", ""},
		"a variable":          {"FROM x\nCOPY src/${NAME} /", "src/ src/main.go", ""},
		"a mount":             {"FROM x\nRUN --mount=type=cache,target=/c --mount=source=b.md,target=/b true", "b.md", "b.md"},
		"a mount of all":      {"FROM x\nRUN --mount=type=bind,target=/b true", all, all},
		"a RUN for later":     {"FROM x AS a\nONBUILD RUN sh /a.txt\nCOPY a.txt /\nFROM a", "a.txt", "a.txt"},
		"a way out":           {"FROM x\nCOPY ../../a.txt /", "a.txt", ""},
	}
	var files tree.Manifest
	for name := range strings.FieldsSeq(all) {
		files = append(files, tree.Entry{Path: name, Version: tree.Version{Mode: object.File}})
	}
	for name, c := range cases {
		order, err := (&Recipe{Build: protocol.Build{Dockerfile: []byte(c.dockerfile)}}).Order(files, nil)
		if err != nil {
			t.Fatal(name, err)
		}
		var sent, obeyed []string
		for _, entry := range order.files {
			sent = append(sent, strings.TrimPrefix(entry.Path, protocol.ContextDir))
		}
		for _, entry := range files {
			if order.Obeys(entry.Path) {
				obeyed = append(obeyed, entry.Path)
			}
		}
		if strings.Join(sent, " ") != c.sent || strings.Join(obeyed, " ") != c.obeyed {
			t.Errorf("%s: it gets %q and obeys %q, want %q and %q", name, sent, obeyed, c.sent, c.obeyed)
		}
	}
}

func TestASymlinkAsASourceBringsTheWholeContext(t *testing.T) {
	files := tree.Manifest{
		{Path: "link", Version: tree.Version{Mode: object.Symlink}}, {Path: "target", Version: tree.Version{Mode: object.File}},
	}
	order, err := (&Recipe{Build: protocol.Build{Dockerfile: []byte("FROM x\nCOPY link /\nRUN sh /link")}}).Order(files, nil)
	if err != nil || len(order.files) != 2 || !order.Obeys("target") {
		t.Errorf("it gets %v (%v)", order.files, err)
	}
}

func TestTheBasesAreTheImagesThatADockerfileNames(t *testing.T) {
	const dockerfile = "ARG V=1\nARG W=\"2\"\nFROM --platform=x a:$V AS Node\nARG W=3\nFROM b:${W}${X:-c}\n" +
		"COPY --from=node / /\nCOPY --from=0 / /\nCOPY --from=d / /\nFROM scratch"
	if got := strings.Join(basesOf(protocol.Build{Dockerfile: []byte(dockerfile), Args: []string{"V=7"}}), " "); got != "a:7 b:2c d" {
		t.Errorf("got %q", got)
	}
}

func TestTheDefaultImageNamesWhatItLacks(t *testing.T) {
	r := Default("", []string{"swift", "pnpm", "node"})
	if !strings.HasSuffix(r.Name, "git, node, pnpm, but no swift)") || !bytes.Contains(r.Build.Dockerfile, []byte("for program in pnpm;")) {
		t.Errorf("%s:\n%s", r.Name, r.Build.Dockerfile)
	}
}
