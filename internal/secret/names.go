package secret

import (
	"bytes"
	"strings"
)

// A nameRule makes files suspect by their path, in any letter case.
type nameRule struct {
	// glob is in lower case, and its only wildcard is "*". Without a slash it
	// matches a file's name. With one it starts at a dot folder at any depth,
	// and "*" takes slashes too. It starts or ends with three plain bytes.
	glob string
	kind
}

// A kind says what evidence can clear a file with a suspect name, besides its being empty or a template.
type kind struct {
	// harmless, if set, sees the whole content and finds evidence that it is no secret.
	harmless func(content []byte) bool
	// harmlessStart is the same for formats that are known by their first bytes.
	harmlessStart func(head []byte) bool
	// harmlessOncePushed is like harmless, for evidence that counts only once a remote has the file.
	harmlessOncePushed func(content []byte) bool
	fixtures           fixtureScope
	// sparesSource exempts source files. It is for globs that end in "*", which would also match code about
	// secrets.
	sparesSource bool
	// opaque files can hold what the content scan cannot see, so that
	// "example.p12" is no template.
	opaque bool
	// neverTemplate says that the file is a secret even under a template's name.
	neverTemplate bool
	// onlyUntilPushed is for names that projects also publish on purpose. Once it is pushed, such a file is only searched,
	// like any other.
	onlyUntilPushed bool
}

// nameTable lists the rules. The first that matches decides.
func nameTable() (rules []nameRule) {
	add := func(k kind, globs ...string) {
		for _, glob := range globs {
			rules = append(rules, nameRule{glob, k})
		}
	}
	add(kind{neverTemplate: true}, ".secrets/*")
	add(kind{harmless: lacksLogin, fixtures: dataFixtures}, ".docker/config.json", ".m2/settings.xml", ".gradle/gradle.properties")
	add(kind{fixtures: dataFixtures}, ".config/gh/hosts.yml", ".composer/auth.json",
		".aws/credentials", ".aws/config", ".aws/sso/cache/*", ".aws/cli/cache/*",
		".kube/config*", ".azure/*token*", ".config/gcloud/*credentials*", ".config/gcloud/access_tokens.db",
		".cargo/credentials*", ".gem/credentials", ".gnupg/private-keys-v1.d/*", ".gnupg/secring.gpg",
		".codex/auth.json", ".claude/.credentials.json", ".gemini/oauth_creds.json",
		".codex/.credentials.json", ".gemini/mcp-oauth-tokens*.json", ".pi/agent/auth.json", ".local/share/opencode/*auth.json")
	add(kind{harmless: func([]byte) bool { return true }, fixtures: keyFixtures},
		".ssh/config", ".ssh/config.d/*", ".ssh/known_hosts*", ".ssh/authorized_keys*", ".ssh/allowed_signers")
	add(kind{harmless: isPublicKey, fixtures: keyFixtures, opaque: true}, ".ssh/*")

	add(kind{harmless: isGoSettings, fixtures: dataFixtures}, "go.env")
	add(kind{harmlessOncePushed: isDefaults}, ".env")
	add(kind{harmlessOncePushed: isDefaults, sparesSource: true}, ".env.*", ".env-*", ".env_*")
	add(kind{}, ".envrc", ".dev.vars", ".secrets")
	add(kind{sparesSource: true}, ".env *", ".envrc.*", ".dev.vars.*", ".secrets.toml", ".secrets.y*ml", ".secrets.json")
	add(kind{fixtures: dataFixtures}, "*.env", "*.env.local", "*.secret", "*.secrets", "*.tfstate", "*.tfstate.*backup",
		".netrc", "_netrc", ".git-credentials", ".pgpass", ".vault-token", ".s3cfg", ".dockercfg", "credentials.tfrc.json",
		"kubeconfig", "*.kubeconfig", "*-kubeconfig", "*_kubeconfig", "application_default_credentials.json")
	add(kind{fixtures: dataFixtures}, "kubeconfig.y*ml", "kubeconfig.json")
	add(kind{harmless: lacksLogin, fixtures: dataFixtures, sparesSource: true}, "kubeconfig*", "*kubeconfig.yaml", "*kubeconfig.yml",
		".npmrc", ".yarnrc", ".yarnrc.yml", ".pypirc", "pip.conf", ".my.cnf", ".terraformrc")
	add(kind{harmless: isManifest, fixtures: keyFixtures, opaque: true},
		"*service*account*.json", "*firebase-adminsdk*.json", "client_secret*.json")

	add(kind{harmless: isPublicKey, fixtures: keyFixtures, opaque: true, sparesSource: true},
		"id_rsa*", "id_ed25519*", "id_ecdsa*", "id_dsa*", "ssh_host_*_key", "*.pem")
	add(kind{harmless: isPublicKey, harmlessStart: isKeynote, fixtures: keyFixtures, opaque: true}, "*.key")
	add(kind{fixtures: keyFixtures, opaque: true}, "*.p12", "*.pfx", "*.ppk")

	add(kind{fixtures: dataFixtures}, ".bash_history", ".zsh_history", ".zhistory", ".sh_history", ".ash_history", ".history", ".histfile",
		"fish_history", "bash_history*", "zsh_history*", "consolehost_history.txt", ".python_history", ".node_repl_history", ".irb_history",
		".psql_history", ".mysql_history", ".sqlite_history", ".rediscli_history", ".dbshell", "*.kdbx", ".mylogin.cnf", "pgpass.conf",
		"sitemanager.xml", "recentservers.xml")
	add(kind{fixtures: dataFixtures, onlyUntilPushed: true}, "*.htpasswd", "htpasswd", ".htdigest", ".vault_pass*", ".vault-pass*",
		"vault_pass*.txt",
		"vault-pass*.txt", ".smbcredentials", ".passwd-s3fs", ".authinfo", ".password", "*.password")
	holders := []string{"env.local", "env.production", "env.prod", "env.staging", "env.development", "env.dev"}
	for _, stem := range []string{"secret", "secrets", "credentials", "creds", "password", "passwords"} {
		holders = append(holders, stem, "."+stem)
		for _, extension := range []string{".y*ml", ".json", ".toml", ".ini", ".properties", ".txt", ".csv"} {
			holders = append(holders, stem+extension)
		}
	}
	holders = append(holders, "*secrets.yml", "*secrets.yaml", "*secrets.json", "*secrets.toml",
		"*credentials.json", "*credentials.csv", "*accesskeys.csv")
	add(kind{harmless: lacksSecrets, fixtures: dataFixtures, onlyUntilPushed: true}, holders...)
	return rules
}

func (rule *nameRule) verdict() Verdict {
	name := rule.glob
	if strings.HasSuffix(name, "/*") {
		name = strings.TrimSuffix(name, "*")
	}
	return Verdict{Rule: "name " + name, Named: true}
}

// maxCleared bounds what is read to clear a name. A bundle of every public
// root certificate is a tenth of it.
const maxCleared = 4 << 20

// clears reports whether a file with a suspect name proves harmless. Its content is still searched afterwards.
// head is the whole file, or at least its first maxCleared bytes.
func (rule *nameRule) clears(path string, standing Standing, head []byte) bool {
	if rule.harmlessStart != nil && rule.harmlessStart(head) {
		return true
	}
	if len(head) >= maxCleared {
		return false
	}
	text := textOf(head)
	return len(bytes.TrimSpace(text)) == 0 || rule.fixtures == keyFixtures && isPublishedKey(text) ||
		!rule.neverTemplate && (endsAsTemplate(path) || !rule.opaque && IsTemplate(path)) ||
		rule.harmless != nil && rule.harmless(text) ||
		rule.harmlessOncePushed != nil && standing == Pushed && rule.harmlessOncePushed(text)
}

// IsTemplate reports whether path is named as a pattern for a real file:
// ".env.example", ".env-sample", "phpunit.xml.dist", "example.env".
func IsTemplate(path string) bool {
	if endsAsTemplate(path) {
		return true
	}
	// ".env.example.local" is someone's filled-in copy.
	parts := strings.Split(strings.ToLower(baseName(path)), ".")
	if len(parts) < 2 || parts[0] == "" {
		return false
	}
	word := parts[len(parts)-2]
	return word == "example" || word == "sample" || word == "template"
}

func endsAsTemplate(path string) bool {
	name := baseName(path)
	cut := strings.LastIndexAny(name, ".-_")
	if cut <= 0 {
		return false
	}
	switch strings.ToLower(name[cut+1:]) {
	case "example", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema", "j2", "jinja":
		return true
	}
	return false
}

// sourceExtensions leaves out shell and PHP: ".env.sh" and ".env.local.php" hold values.
var sourceExtensions = [...]string{
	".go", ".rs", ".c", ".h", ".cc", ".cpp", ".hpp", ".java", ".kt", ".scala", ".cs", ".swift", ".dart", ".ex", ".exs",
	".py", ".pyi", ".pyc", ".rb", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".vue", ".proto", ".tf",
	".md", ".mdx", ".rst", ".html",
}

func isSource(name string) bool {
	for _, extension := range sourceExtensions {
		if hasSuffixFold(name, extension) {
			return true
		}
	}
	return false
}

// A fixtureScope says in which folders a committed file counts as test data. Once the file is pushed, any folder
// of tests counts. The zero value stands for no folder.
type fixtureScope int

const (
	// dataFixtures lie in folders that hold nothing but test data. A settings
	// file in "tests/" may well hold the real login of an integration test.
	dataFixtures fixtureScope = iota + 1
	// keyFixtures lie anywhere among tests and examples, or are named for them.
	keyFixtures
)

func baseName(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }
