package secret

import (
	"strings"
	"testing"
)

func TestSecretNamesAreWithheldInAnyCaseAndPlace(t *testing.T) {
	rules := New(nil, nil)
	for name := range strings.FieldsSeq(`
		.env .env.local .env.production .env-prod .env.json .env.sh .env.local.php .env.example.local prod.env example.com.env
		.envrc .dev.vars .env~ #.env# .env.bak .prod.env.swp go.env
		a.pem a.key a.key.old example.key test.key a.p12 sample.p12 a.pfx a.ppk
		id_rsa id_rsa.bak id_rsa.pub id_ed25519_work id_ecdsa id_dsa ssh_host_rsa_key .ssh/deploy .ssh/keys/work
		.secrets .secrets/db .secrets/a/README.md .secrets/a.example db.secret .aws/credentials .aws/config .aws/sso/cache/a.json
		application_default_credentials.json service-account.json service_account-prod.json serviceAccountKey.json my-service-account.json
		.netrc _netrc .git-credentials .pgpass a.tfstate terraform.tfstate.backup terraform.tfstate.17.backup
		kubeconfig kubeconfig.yaml prod.kubeconfig .kube/config .codex/auth.json .claude/.credentials.json`) {
		for _, path := range []string{name, "a.b/c/" + name, strings.ToUpper(name)} {
			for _, standing := range standings {
				if v := judge(rules, path, "marked\n", standing); !v.Named || !strings.HasPrefix(v.Rule, "name ") || !rules.Suspect(path) {
					t.Errorf("%s, standing %v: %+v, suspect %v", path, standing, v, rules.Suspect(path))
				}
			}
			if v := judge(rules, path, "", Uncommitted); v != (Verdict{}) {
				t.Errorf("empty %s: %+v", path, v)
			}
		}
	}
}

func TestOrdinaryNamesAreNotSuspect(t *testing.T) {
	rules := New(nil, nil)
	for path := range strings.FieldsSeq(`
		a ~ ## a/ main.go env env.go environment.yml .environment .env.d.ts .env/bin/python .env/ id_rsa_parser.go kubeconfig.go
		keys.json monkey a.keymap package.json config aws/config x.aws/config secrets.go secretary.yaml .secrets.baseline
		known_hosts a.bak`) {
		if rules.Suspect(path) {
			t.Errorf("%s is suspect", path)
		}
		if allocations := testing.AllocsPerRun(1, func() { rules.Suspect(path) }); allocations > 0 {
			t.Errorf("%s: %v allocations", path, allocations)
		}
	}
}

func TestEveryNameRuleIsIndexed(t *testing.T) {
	for _, rule := range nameTable() {
		if path := strings.ReplaceAll(rule.glob, "*", "x"); builtInNames().find(path) == nil {
			t.Errorf("%s does not find %s", rule.glob, path)
		}
	}
}

func TestContentClearsFalseAlarms(t *testing.T) {
	rules := New(nil, nil)
	privateDER, publicDER := binaryKeys(t)
	for _, c := range []struct{ path, travels, withheld string }{
		{"ca.pem", "# Issuer: a\n" + certificate + certificate, certificate + privateKey()},
		{"ca.pem", asUTF16(certificate), certificate + armoured("OpenVPN Static key V1", "", 4)},
		{"ca.pem", certificate, certificate + strings.Repeat("\n", maxCleared) + "marked"},
		{"a.key", armoured("PGP PUBLIC KEY BLOCK", "", 4), random(1, "0123456789abcdef", 32)},
		{"a.key", publicDER, privateDER},
		{"apt.key", "\x99\x00\x02ab\xb4\x01c", "\x95\x00\x02ab\xb4\x01c"},
		{"talk.key", "PK\x03\x04" + strings.Repeat("\x00", 26) + "Data/a.png" + strings.Repeat("a", maxCleared),
			"PK\x03\x04" + strings.Repeat("\x00", 26) + "server.key"},
		{"id_rsa.pub", sshPublicKey, sshPublicKey + "marked"},
		{".ssh/work.pub", sshPublicKey, privateKey()},
		{".ssh/known_hosts", "example.com " + sshPublicKey, privateKey()},
		{".secrets/ca.pem", "\n", certificate},
		{".env", "\ufeff \r\n", "# PASSWORD=old\n"},
		{".env.example", "PASSWORD=changeme\n", "TOKEN=" + githubToken()},
		{"sample.env", "PASSWORD=changeme\n", privateKey()},
		{"go.env", "# defaults\nGOPROXY=https://proxy.golang.org,direct\nGOTOOLCHAIN=auto\n", "GOPROXY=https://me:marked@example.com"},
		{"go.env", "CGO_ENABLED=0", "GOOGLE_LOGIN=marked"},
		{".npmrc", "registry=https://example.com/\nalways-auth=true\nauth-type=web\n", "//example.com/:_authToken=marked"},
		{".npmrc", "//example.com/:_authToken=${NPM_TOKEN}\r\n", "; _auth = \"marked\""},
		{".npmrc", "_password=$NPM_PASSWORD\nkeyfile=/a", asUTF16("_password=marked")},
		{".npmrc", "registry=https://${U}:${P}@example.com", "registry=https://me:marked@example.com"},
		{".yarnrc.yml", `npmAuthToken: "${TOKEN:-}"`, `npmAuthToken: "${TOKEN:-marked}"`},
		{".yarnrc", `registry "https://example.com"`, `"//example.com/:_authToken" "marked"`},
		{".pypirc", "[pypi]\nusername = __token__\npassword =\n", "[pypi]\npassword: marked\n"},
		{".pypirc", "[distutils]\nindex-servers =\n  pypi\n", "[pypi]\npassword =\n  marked\n"},
		{".docker/config.json", `{"auths": {"a": {}}, "credsStore": "desktop"}`, `{"auths": {"a": {"auth": "marked"}}}`},
		{".m2/settings.xml", "<password>${env.P}</password>\n<id>a</id>", "<password>marked</password>"},
		{"kubeconfig-ci.yaml", "users:\n- user:\n    exec: {}\n", "users:\n- user:\n    token: marked\n"},
		{"serviceaccount.json", `{"apiVersion": "v1", "kind": "ServiceAccount"}`, `{"type": "service_account", "private_key": "marked"}`},
	} {
		for _, standing := range standings {
			if v := judge(rules, c.path, c.travels, standing); v != (Verdict{}) {
				t.Errorf("%s with %.60q: %+v", c.path, c.travels, v)
			}
			if v := judge(rules, c.path, c.withheld, standing); v.Rule == "" {
				t.Errorf("%s with %.60q: %+v", c.path, c.withheld, v)
			}
		}
	}
}

func TestOnlyCommittedFixturesTravel(t *testing.T) {
	rules := New(nil, nil)
	for _, c := range []struct {
		path, content string
		travels       bool
	}{
		{"tls/testdata/server.key", privateKey(), true},
		{"src/__fixtures__/id_rsa", privateKey(), true},
		{"src/test/resources/a.p12", "\x30\x82", true},
		{"certs/snakeoil.pem", privateKey(), true},
		{"tests/data/service_account.json", privateKey(), true},
		{"fixtures/quoted.env", "A='b'", true},
		{"fixtures/quoted.env", githubToken(), false},
		{"tests/live.env", "PASSWORD=marked", false},
		{"testdata/.env", "PASSWORD=marked", false},
		{"test-ca/rsa/ca.key", privateKey(), true},
		{"test-cluster/server.key", privateKey(), false},
		{"latest/server.key", privateKey(), false},
	} {
		if v := judge(rules, c.path, c.content, Committed); (v == Verdict{}) != c.travels {
			t.Errorf("committed %s: %+v", c.path, v)
		}
		if v := judge(rules, c.path, c.content, Uncommitted); !v.Named {
			t.Errorf("uncommitted %s: %+v", c.path, v)
		}
	}
}

func TestUsersGlobs(t *testing.T) {
	rules := New([]string{"*.sql", "!seed.sql", "prod/", "/tie"}, []string{".env", "pasted.txt", "db/", "db/schema.sql", "tie"})
	for path, want := range map[string]string{
		".env": "", "pasted.txt": "", "db/a.key": "", "db/schema.sql": "",
		"db/dump.sql": "--withhold *.sql", "prod/.env": "--withhold prod/", "tie": "--withhold /tie", "seed.sql": "GitHub token",
	} {
		byGlob := strings.HasPrefix(want, "--")
		if v := judge(rules, path, githubToken(), Uncommitted); v.Rule != want || v.Named != byGlob {
			t.Errorf("%s: %+v, want %q", path, v, want)
		}
		if rules.Suspect(path) != byGlob || rules.Allowed(path) != (want == "") {
			t.Errorf("%s: suspect %v, allowed %v", path, rules.Suspect(path), rules.Allowed(path))
		}
	}
}

func TestFingerprintTellsRulesApart(t *testing.T) {
	seen := map[string]bool{}
	for _, globs := range [][2][]string{{}, {{"a"}}, {nil, {"a"}}, {{"a", "!b"}}, {{"!b", "a"}}, {{"a !b"}}} {
		fingerprint := New(globs[0], globs[1]).Fingerprint()
		if seen[fingerprint] || fingerprint != New(globs[0], globs[1]).Fingerprint() {
			t.Errorf("%q: fingerprint is shared or unstable", globs)
		}
		seen[fingerprint] = true
	}
}

func TestClearsAsTemplate(t *testing.T) {
	rules := New([]string{"private.example"}, []string{"allowed.example"})
	for _, c := range []struct {
		path, content string
		want          bool
	}{
		{".env.example", "A=b", true}, {"a/.ENV-Sample", "A=b", true}, {"config.dist", "A=b", true}, {"example.env", "A=b", true},
		{".env", "A=b", false}, {"example/copy", "A=b", false}, {"example.key", "A=b", false}, {"private.example", "A=b", false},
		{".env.example", githubToken(), false}, {"allowed.example", githubToken(), false},
	} {
		if got := rules.ClearsAsTemplate(c.path, []byte(c.content)); got != c.want {
			t.Errorf("%s with %q: %v", c.path, c.content, got)
		}
	}
}

func TestProtected(t *testing.T) {
	for want, paths := range map[bool]string{
		true: `.envrc .ferry.toml .worktreeinclude .husky/ .husky/_/h .githooks/pre-push .pre-commit-config.yaml lefthook.yml
			.vscode/tasks.json .vscode/settings.json .vscode .claude a.code-workspace .devcontainer/devcontainer.json
			.config/mise/config.toml
			.mcp.json .agents/a .codex/config.toml .claude/settings.local.json .claude/hooks/a.sh .claude/hooks
			pyvenv.cfg conda-meta conda-meta/history
			.vſcode/tasKs.json ` + ".env\u200crc .pre-commit-con\ufb01g.yaml",
		false: `main.go Makefile package.json AGENTS.md CLAUDE.md .claude/CLAUDE.md .github/workflows/ci.yml .gitignore .gitmodules .config
			.vscode/ .vscode/extensions.json settings.json src/hooks/useA.ts .envrc.example x.envrc .envrc/ agents/a
			.devcontainer/Dockerfile`,
	} {
		for name := range strings.FieldsSeq(paths) {
			for _, path := range []string{name, "a/b/" + name, strings.ToUpper(name)} {
				if why, ok := Protected(path); ok != want || (why != "") != want {
					t.Errorf("Protected(%q) = %q, %v", path, why, ok)
				}
			}
		}
	}
}
