package secret

import (
	"errors"
	"io"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
)

func secretSamples() map[string][]string {
	const capitals, hex = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", "0123456789abcdef"
	text := func(n int) string { return random(7, letters, n) }
	key := privateKey()
	return map[string][]string{
		"private key": {
			key, strings.ReplaceAll(key, "\n", "\r\n"), strings.ReplaceAll(key, "\n", " "), key[:400],
			`{"private_key": ` + strings.ReplaceAll(strconv.Quote(key), "/", `\/`) + "}", strconv.Quote(strconv.Quote(key)),
			`"` + strings.ReplaceAll(key, "\n", "\\n\" +\n\t\""), "// " + strings.ReplaceAll(key, "\n", "\n// "),
			armoured("PRIVATE KEY", "", 1), armoured("OPENSSH PRIVATE KEY", "", 200),
			armoured("EC PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,"+random(1, "0123456789ABCDEF", 32)+"\n\n", 3),
			armoured("PGP PRIVATE KEY BLOCK", "Comment: https://example.com/a\n\n", 9),
			armoured("PRIVATE KEY", text(20)+"\n"+text(20)+"\n", 0),
			"client-key-data: " + encoded(key), "Private-Lines: 1\n" + text(48) + "\nPrivate-MAC: a",
			"AGE-SECRET-KEY-1" + random(1, capitals, 58),
		},
		"GitHub token": {
			githubToken(), "https://" + githubToken() + "@example.com", `"a\n` + githubToken(), "a%3D" + githubToken(),
			"github_pat_" + text(22) + "_" + text(59),
		},
		"GitLab token":       {"glpat-" + text(20)},
		"AWS access key":     {"id=AKIA" + random(1, capitals, 16)},
		"AWS secret token":   {"aws_secret_access_key = " + text(40), `"SecretAccessKey": "` + text(40) + `"`},
		"Anthropic key":      {"sk-ant-api03-" + text(93) + "AA"},
		"OpenAI key":         {"sk-proj-" + text(156)},
		"API key (sk-)":      {"sk-" + text(48), "sk-" + random(1, hex, 32)},
		"Hugging Face token": {"hf_" + random(1, letters[:52], 34)},
		"Google API key":     {"AIza" + text(35)},
		"Slack token":        {"xoxb-" + random(1, "0123456789", 12) + "-" + random(2, "0123456789", 12) + "-" + text(24)},
		"Stripe key":         {"sk_live_" + text(24)},
		"npm token":          {"npm_" + text(36)},
		"PyPI token":         {"pypi-AgE" + text(150)},
		"SendGrid key":       {"SG." + text(22) + "." + text(43)},
	}
}

func TestKeysAndTokensAreFoundAtAnyStanding(t *testing.T) {
	rules := New(nil, nil)
	for name, samples := range secretSamples() {
		for _, sample := range samples {
			content := "one\ntwo\n" + sample
			for _, content := range []string{content, content + "\nmore\n", asUTF16(content)} {
				for _, standing := range standings {
					finds := rules.Examine("notes.txt", standing, []byte(content)).Finds
					if len(finds) == 0 || finds[0].Rule != name || finds[0].Line < 3 {
						t.Errorf("%s, standing %d, %.90q: %+v", name, standing, content, finds)
					}
					if v := judge(rules, "notes.txt", masked(content, finds), standing); v != (Verdict{}) {
						t.Errorf("%s, standing %d, %.90q: found again when masked: %+v", name, standing, content, v)
					}
				}
			}
		}
	}
	if v := judge(rules, "exported", "\x00GITCRYPTKEY"+random(1, letters, 136), Uncommitted); v.Rule != "git-crypt key" {
		t.Errorf("git-crypt key: %+v", v)
	}
}

func TestAKeyFileIsWithheldUnderAnyName(t *testing.T) {
	privateDER, _ := binaryKeys(t)
	for _, content := range []string{
		armoured("OPENSSH PRIVATE KEY", "", 5), certificate + privateKey(), asUTF16(privateKey()), privateDER,
	} {
		for _, standing := range standings {
			if v := judge(New(nil, nil), "deploy", content, standing); v.Rule != rulePrivateKey || !v.Named {
				t.Errorf("%.40q, standing %d: %+v", content, standing, v)
			}
		}
	}
}

func TestValuesAreOnlyWhatNoOtherFileHasByRight(t *testing.T) {
	content, want := fill("HOST=localhost\nUSER=postgres\nDB_PASSWORD=«chosen»\nURL=mysql://app:«random»@db/app\nMAIL=«long»\n" +
		"BUCKET=shop-assets-2024\nCLIENT_ID=" + random(1, letters, 20))
	var got []string
	for _, value := range Values(".env", []byte(content)) {
		got = append(got, string(value))
	}
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestScanSparesLookAlikes(t *testing.T) {
	const label = "RSA PRIVATE KEY"
	for _, content := range []string{
		"", "gh", certificate, sshPublicKey, "certificate-authority-data: " + encoded(certificate),
		`if strings.HasPrefix(s, "-----BEGIN ` + label + `-----") { return x509.ParsePKCS1PrivateKey(block.Bytes) }`,
		armoured(label, "", 0) + certificate, armoured(label, "...\n", 0),
		armoured(label, "<paste the whole of your key here, with its line breaks>\n", 0),
		armoured(label, random(1, letters, 64)+"...\n", 0), armoured(label, strings.Repeat("X", 64)+"\n", 0),
		"AKIA" + "IOSFODNN7EXAMPLE", "aws_secret_access_key=" + "wJalrXUtnFEMI/K7MDENG/bPxRfiCY" + "EXAMPLEKEY",
		"ghp_" + strings.Repeat("x", 36), "sk-ant-" + "api03-your-key-goes-here-0123456789abcdef", "ghp_short",
		"task-" + random(1, letters, 40), "sk-ant-" + "is-how-the-keys-of-one-provider-start",
		"npm_config_registry", random(1, letters, 70) + "/AKIA" + "ABCDEFGHIJKLMNOP/" + random(1, letters, 70),
	} {
		if v := judge(New(nil, nil), "notes.txt", content, Uncommitted); v != (Verdict{}) {
			t.Errorf("%.90q: %+v", content, v)
		}
	}
}

func TestAStreamIsSearchedAcrossTheBordersOfItsPieces(t *testing.T) {
	for _, secret := range []string{githubToken(), "a: " + strconv.Quote(privateKey())} {
		for _, border := range []int{pieceSize - overlap, pieceSize} {
			for _, lines := range []int{border - 100, border - 20, border - 2, border, border + 1} {
				content := strings.Repeat("\n", lines) + secret + strings.Repeat("\n", 2*overlap)
				v, err := New(nil, nil).ExamineStream("a.txt", Pushed, iotest.HalfReader(strings.NewReader(content)))
				if err != nil || v.Line != lines+1 {
					t.Fatalf("after %d lines: %+v, %v", lines, v, err)
				}
			}
		}
	}
}

func TestAFailedReadClearsNothing(t *testing.T) {
	for _, failure := range []error{errors.New("disk"), io.ErrUnexpectedEOF} {
		for _, read := range []int{0, 1, pieceSize + 1} {
			content := io.MultiReader(strings.NewReader(strings.Repeat("\n", read)), iotest.ErrReader(failure))
			if _, err := New(nil, nil).ExamineStream("a.txt", Pushed, content); !errors.Is(err, failure) {
				t.Errorf("after %d bytes: %v", read, err)
			}
		}
	}
}

func TestAStreamIsSearchedInBoundedMemory(t *testing.T) {
	const chunks = 64
	chunk := strings.Repeat("a", 1<<20-1) + "\n"
	var parts []io.Reader
	for range chunks {
		parts = append(parts, strings.NewReader(chunk))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	v, err := New(nil, nil).ExamineStream("a.txt", Pushed, io.MultiReader(append(parts, strings.NewReader(githubToken()))...))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err != nil || v.Line != chunks+1 || used > 8*pieceSize {
		t.Errorf("%+v, %v, %d bytes allocated", v, err, used)
	}
}

func FuzzExamine(f *testing.F) {
	for _, samples := range secretSamples() {
		for _, sample := range samples {
			f.Add("notes.txt", sample)
		}
	}
	for _, c := range passwordsInOtherFiles {
		content, _ := fill(c.content)
		f.Add(c.path, content)
	}
	f.Add("a.key", "\x99\x00\x02ab\xb4\x01c")
	f.Add("#.npmrc#", "//a/:_authToken=${A:-b}\nregistry=https://a:b@c")
	f.Add(".ssh/a.pem~", certificate)
	rules := New(nil, nil)
	f.Fuzz(func(t *testing.T, path, content string) {
		Protected(path)
		Values(path, []byte(content))
		travelled := false
		for _, standing := range standings {
			ruling := rules.Examine(path, standing, []byte(content))
			travels := ruling.Rule == "" && len(ruling.Finds) == 0
			if travelled && !travels {
				t.Errorf("travels only before standing %d: %+v", standing, ruling)
			}
			travelled = travels
			end := 0
			for _, find := range ruling.Finds {
				value := []byte(content[find.Start:find.End])
				if text, _ := narrow([]byte(content)); len(text) == len(content) && hasAny(value, lineBreak) {
					t.Errorf("%+v crosses a line break", find)
				}
				if find.Start < end || len(value) < shortestPassword || len(Placeholder(nil, find, value)) != len(value) {
					t.Errorf("%+v overlaps another, is too short, or gets a placeholder of another length", find)
				}
				end = find.End
			}
		}
	})
}
