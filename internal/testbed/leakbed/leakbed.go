// Package leakbed gives tests gitleaks as an outside judge, and a made-up secret of every kind that it knows.
// The secrets are drawn from its own rules at test time, so none is committed and none was ever valid.
package leakbed

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/ferry/ferry/internal/testbed"
)

// A Leak is what gitleaks reports.
type Leak struct {
	Rule string `json:"RuleID"`
	// File is relative to the folder that was scanned.
	File   string
	Secret string
}

// Scan returns what gitleaks finds in the files under dir, with its default rules.
func Scan(t testing.TB, dir string) (leaks []Leak) {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), installed(t, "bin/gitleaks"), "dir", ".", "--config", installed(t, "rules.toml"),
		"--exit-code=0", "--log-level=error", "--no-banner", "--report-format=json", "--report-path=-")
	cmd.Dir = dir
	cmd.Stderr = &stderr
	report, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("gitleaks: %v\n%s", err, &stderr)
	}
	if err := json.Unmarshal(report, &leaks); err != nil {
		t.Fatalf("gitleaks' report: %v", err)
	}
	return leaks
}

func installed(t testing.TB, name string) string {
	t.Helper()
	testbed.Long(t)
	path := filepath.Join(testbed.Tools(), "gitleaks", name)
	if _, err := os.Stat(path); err != nil {
		testbed.Missing(t, "gitleaks, which scripts/test installs")
	}
	return path
}

// A Sample is a file in which gitleaks finds a secret.
type Sample struct {
	// Rule is gitleaks' name for the kind of secret.
	Rule string
	// Path is unlike that of any other sample, and is no test's.
	Path string
	// NeedsPath says that gitleaks knows the secret only in a file of such a name.
	NeedsPath bool
	Text      string
	// Core is the longest stretch of the secret that was drawn by chance. It is at least six bytes long.
	Core string
}

type rule struct {
	ID, Regex, Path string
	// Keywords are in lower case. One must stand somewhere in the file.
	Keywords []string
}

// namesFor are file names for the rules that ask for one.
var namesFor = map[string]string{
	"freemius-secret-key": "plugin.php", "hashicorp-tf-password": "main.tf", "kubernetes-secret-yaml": "manifest.yaml",
	"nuget-config-password": "nuget.config", "pkcs12-file": "store.p12",
}

// Samples returns n sets, each with another sample for every rule of gitleaks. The same seed gives the same samples.
func Samples(t testing.TB, seed uint64, n int) [][]Sample {
	t.Helper()
	source := rand.New(rand.NewPCG(seed, 0))
	sets := make([][]Sample, n)
	taken := map[string]int{}
	// Gitleaks passes over some of what a pattern matches, so each round draws again, and more, for the rules that still lack samples.
	const rounds = 10
	wanting := readRules(t)
	for round := 0; len(wanting) > 0; round++ {
		if round == rounds {
			t.Fatalf("gitleaks accepts too few samples of %v", wanting)
		}
		drafts := map[string]draft{}
		files := map[string]string{}
		for _, r := range wanting {
			for i := range (n - taken[r.ID]) * (1 + 4*round) {
				path := fmt.Sprintf("%s/%d-%d/%s", r.ID, round, i, r.fileName(t))
				drafts[path] = r.draw(t, source)
				files[path] = drafts[path].text
			}
		}
		dir := t.TempDir()
		testbed.Write(t, dir, files)
		accepted := acceptedByRule(Scan(t, dir), drafts)
		for _, r := range wanting {
			for _, sample := range accepted[r.ID][:min(n-taken[r.ID], len(accepted[r.ID]))] {
				sample.NeedsPath = r.Path != ""
				sets[taken[r.ID]] = append(sets[taken[r.ID]], sample)
				taken[r.ID]++
			}
		}
		wanting = slices.DeleteFunc(wanting, func(r rule) bool { return taken[r.ID] == n })
	}
	return sets
}

// acceptedByRule returns, in the order of their paths, the drafts that gitleaks reported under the rule that they were drawn for.
func acceptedByRule(leaks []Leak, drafts map[string]draft) map[string][]Sample {
	slices.SortFunc(leaks, func(a, b Leak) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Secret, b.Secret)) })
	accepted := map[string][]Sample{}
	last := ""
	for _, leak := range leaks {
		d := drafts[leak.File]
		if core := d.core(leak.Secret); len(core) >= shortestCore && leak.File != last && strings.HasPrefix(leak.File, leak.Rule+"/") {
			accepted[leak.Rule] = append(accepted[leak.Rule], Sample{Rule: leak.Rule, Path: leak.File, Text: d.text, Core: core})
			last = leak.File
		}
	}
	return accepted
}

func readRules(t testing.TB) []rule {
	t.Helper()
	text, err := os.ReadFile(installed(t, "rules.toml"))
	if err != nil {
		t.Fatal(err)
	}
	var config struct{ Rules []rule }
	if err := toml.Unmarshal(text, &config); err != nil || len(config.Rules) == 0 {
		t.Fatalf("gitleaks' rules: %d, %v", len(config.Rules), err)
	}
	return config.Rules
}

func (r rule) fileName(t testing.TB) string {
	if r.Path != "" && namesFor[r.ID] == "" {
		t.Fatalf("%s needs a file name that matches %s", r.ID, r.Path)
	}
	return cmp.Or(namesFor[r.ID], "notes.txt")
}

func (r rule) draw(t testing.TB, source *rand.Rand) draft {
	pattern, err := syntax.Parse(cmp.Or(patternsFor[r.ID], r.Regex), syntax.Perl)
	if err != nil {
		t.Fatalf("%s: %v", r.ID, err)
	}
	d := drawer{source: source}
	d.draw(pattern)
	text := string(d.text) + "\n"
	hasKeyword := slices.ContainsFunc(r.Keywords, func(keyword string) bool { return strings.Contains(strings.ToLower(text), keyword) })
	if len(r.Keywords) > 0 && !hasKeyword {
		text += "# " + r.Keywords[0] + "\n"
	}
	return draft{text: text, drawn: append(d.drawn, make([]bool, len(text)-len(d.drawn))...)}
}

// patternsFor replaces the patterns that also take text which no secret has, or take only a prefix, by what such a secret looks like.
var patternsFor = map[string]string{
	"aws-amazon-bedrock-api-key-short-lived": `bedrock-api-key-` + `YmVkcm9jay5hbWF6b25hd3MuY29t[a-zA-Z0-9+/]{100,200}`,

	"curl-auth-header": `curl (-s )?(\\\n  )?(-H|--header) ` +
		`"(Authorization: (Basic |Bearer |Token )?|X-Api-Key: )[a-zA-Z0-9]{24,48}" localhost`,
	"curl-auth-user": `curl (-s )?(\\\n  )?(-u|--user)[ =]("anna:[a-zA-Z0-9]{16,32}"|anna:[a-zA-Z0-9]{16,32}|"[a-zA-Z0-9]{32}:") localhost`,
	"generic-api-key": `(shop_|SHOP_|my)?(access_token|api_?key|API_KEY|auth|credentials|creds|key|passw(or)?d|Secret|token)(_2|_prod)?` +
		`( = "|": "|=|: | := "| => ')[a-zA-Z0-9]{24,64}`,
	"hashicorp-tf-password": `(administrator_login_|db_)?password += "[a-zA-Z0-9][\w=-]{7,19}"`,
	"jwt":                   `eyJ[a-zA-Z0-9]{17,33}\.eyJ[\w-]{34,200}\.([\w-]{43,86})?`,
	"jwt-base64":            `ZXlK(aGJHY2lPaU|cmFXUWlP)[a-zA-Z0-9+/]{100,200}={0,2}`,
	"kubernetes-secret-yaml": `apiVersion: v1\n(kind: Secret\ndata:\n  [a-z]{4}: [a-zA-Z0-9+/]{12,40}|` +
		`data:\n  [a-z]{4}: "[a-zA-Z0-9+/]{12,40}"\nkind: "Secret")`,
	"mailchimp-api-key":    `(MailchimpSDK\.initialize, |MAILCHIMP_API_KEY = )"[a-f0-9]{32}-us\d\d"`,
	"nytimes-access-token": `(nytimes|NewYorkTimes)(_key)?( = |: )"[\w=-]{32}"`,
	"pkcs12-file":          `[a-zA-Z0-9]{64}`,
	"private-key": `-----BEGIN (RSA |EC |OPENSSH |ENCRYPTED )?PRIVATE KEY-----\n` +
		`([a-zA-Z0-9+/]{64}\n){3,15}-----END PRIVATE KEY-----`,
	"slack-webhook-url": `https://hooks\.slack\.com/(services|workflows|triggers)/[A-Za-z0-9+/]{43,56}`,

	"sourcegraph-access-token": `(sgp_([a-f0-9]{16}_|local_)?|SOURCEGRAPH_TOKEN=)[a-f0-9]{40}`, // and not the id of any commit
}
