package dotenv

import (
	"slices"
	"strings"
	"testing"
)

func TestRead(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"plain":  {"A=1\n\n# note\n  B = two words  \nC=\nD=a=b", []string{"A=1", "B=two words", "C=", "D=a=b"}},
		"export": {"export A=1\nexport\tB='2';\nC=3\nexport C\nexport=4", []string{"A=1", "B=2", "C=3", "export=4"}},
		"comments": {"A=1 # one\nB=a#b\nC=\"a # b\" # it's\nD= # none\nE=#fff",
			[]string{"A=1", "B=a#b", "C=a # b", "D=", "E=#fff"}},
		"double quotes": {`A="a\nb \"c\" \\ \$x \d"`, []string{"A=a\nb \"c\" \\ $x \\d"}},
		"other quotes": {"A='a\\n ${B}'\nB='it'\\''s'\nC=`\"'`\nD={\"a\": 'b'}",
			[]string{`A=a\n ${B}`, "B=it's", `C="'`, `D={"a": 'b'}`}},
		"several lines":        {"A=\"one\r\n# two\r\n\"\r\nB=1\r\n", []string{"A=one\n# two\n", "B=1"}},
		"byte order marks":     {"\uFEFFA=1\r\n\uFEFFB=2\rC=3\r\n\x1a", []string{"A=1", "B=2", "C=3"}},
		"UTF-16":               {"\xff\xfeA\x00=\x00\xe9\x00\r\x00\n\x00", []string{"A=é"}},
		"bytes of other kinds": {"A=\xe9\xa0", []string{"A=\xe9\xa0"}},
		"a colon":              {"A: b:c", []string{"A=b:c"}},
		"references": {"A=1\nE=\nB=${A}/$A\nC=\"${N:-x}${E:-y}${E-z}\"\nD=pa$$word$(id)",
			[]string{"A=1", "E=", "B=1/1", "C=xy", "D=pa$$word$(id)"}},
	} {
		var r Reader
		if err := r.Read("file", []byte(c.text)); err != nil || !slices.Equal(r.Variables, c.want) || len(r.Warnings) > 0 {
			t.Errorf("%s: got %q, %v, %q; want %q", name, r.Variables, err, r.Warnings, c.want)
		}
	}
}

func TestAFileCannotNameThisProcesssVariables(t *testing.T) {
	t.Setenv("TOKEN", "private")
	var r Reader
	err := r.Read("file", []byte("\nA=${TOKEN}$TOKEN"))
	if err != nil || r.Variables[0] != "A=${TOKEN}$TOKEN" || len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "line 2") {
		t.Errorf("got %q, %v, %q", r.Variables, err, r.Warnings)
	}
}

func TestMistakesNameTheLineAndNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"A='x\ny'\nprivate words": "line 3: expected NAME=VALUE",
		"private":                 "line 1: expected NAME=VALUE",
		"=private":                "line 1: expected NAME=VALUE",
		"\nA=\"private\nB=1":      "line 2: the quote",
		"A=\"a\"private":          "line 1: text follows",
		"A\x00=\x00b\x00":         "NUL",
		"A=" + strings.Repeat("private", 17_000) + strings.Repeat("\nB=$A", 40_000): "line 18: the variables come to more than 2 MiB",
		"A=" + strings.Repeat("${A:-", 200_000):                                     "longer than",
		"A=private\x00":                                                             "NUL",
		"A=private\n" + strings.Repeat("A=\"$A$A\"\n", 60):                          "longer than",
	} {
		err := new(Reader).Read("file", []byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "private") {
			t.Errorf("%.40q: got %.200v, want %q", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte("export A='b'\\''c' # d\nE=\"${A:-x}\\n\"\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var r Reader
		if r.Read("file", data) != nil {
			return
		}
		for _, variable := range r.Variables {
			if strings.Index(variable, "=") < 1 || strings.Contains(variable, "\x00") {
				t.Errorf("%q is no variable", variable)
			}
		}
	})
}
