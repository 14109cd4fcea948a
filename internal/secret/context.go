package secret

import "strings"

// A fileContext is what is known of a text apart from its bytes. It matters because the same bytes can be a password in
// a settings file, a variable in source code, and sample data in a test.
type fileContext struct {
	standing Standing
	// code marks source code, in which only a literal can be a password.
	code bool
	// test marks a test or its data, where made-up keys and passwords are common.
	test bool
	// sample marks a test or an example, whose committed private keys are meant to be shared.
	sample bool
	// logins marks a file whose purpose is to hold logins, so that plain passwords count at any standing.
	logins bool
	// settings marks a settings file that is not a translation, so that even a plain word counts as a password.
	settings bool
	// lockfile marks a file of package hashes, which are not secrets whatever the packages are called.
	lockfile bool
	// binary marks binary content, which is searched only for patterns that cannot appear by chance.
	binary bool
	// decoding marks text that was decoded from base64. Base64 inside it is not decoded again.
	decoding bool
}

func contextOf(path string, standing Standing) fileContext {
	name := baseName(path)
	fc := fileContext{standing: standing, code: isCode(name)}
	fc.test = inFolder(path, isTestFolder) || fc.code && isTestSource(name) || matchesAny(name, ".env.test", ".env.testing")
	fc.sample = fc.test || inFolder(path, isExampleFolder) || matchesAny(name, "*dummy*", "*snakeoil*", "*testkey*")
	fc.logins = matchesAny(name, "*.tf", "*.tfvars", "*.hcl", "*nuget.config")
	fc.lockfile = matchesAny(name, "*.sum", "*.lock", "*.lockfile", "*-lock.json", "*-lock.yaml", "*.lock.json", "npm-shrinkwrap.json")
	fc.settings = !fc.code && isSettings(name) && !inFolder(path, isTranslationFolder)
	return fc
}

// IsSample reports whether path is that of a test, a test's data or an example.
func IsSample(path string) bool { return contextOf(path, Pushed).sample }

// isDoctest reports whether a file is a manual with Python's prompts, which a project runs as a test.
func isDoctest(path string, content []byte) bool {
	return matchesAny(baseName(path), "*.rst", "*.md") && (startsWith(content, ">>> ") || holds(content, "\n>>> ", "  >>> "))
}

// wantsPlainPasswords reports whether a password counts even if a person could have thought it up.
// One that a remote has already is most often a default that the project needs.
func (fc fileContext) wantsPlainPasswords() bool {
	return !fc.test && (fc.standing != Pushed || fc.logins)
}

// sharesKeys reports whether private keys are taken for test keys.
func (fc fileContext) sharesKeys() bool { return fc.sample && fc.standing != Uncommitted }

func (fc fileContext) isCommittedTest() bool { return fc.test && fc.standing != Uncommitted }

// isPublishedTest reports whether only the tokens of known issuers count.
func (fc fileContext) isPublishedTest() bool { return fc.test && fc.standing == Pushed }

func inFolder(path string, is func(folder string) bool) bool {
	for {
		folder, rest, ok := strings.Cut(path, "/")
		if !ok || is(folder) {
			return ok
		}
		path = rest
	}
}

// isDataFolder recognises the folders that hold nothing but test data.
func isDataFolder(name string) bool {
	name = strings.Trim(name, "_")
	return matchesAny(name, "fixture", "fixtures", "test*data", "test*fixtures", "test*files", "test*resources", "test*assets",
		"test*certs", "test*keys", "test*vectors")
}

// isTestFolder recognises folders of tests. They include those of fuzzers and of BoGo, the test suite that TLS
// libraries share.
func isTestFolder(name string) bool {
	name = strings.Trim(name, "_")
	if matchesAny(name, "*test", "*tests") {
		return !matchesAny(name, "*latest", "*greatest", "*fastest", "*shortest", "contest*", "protest*", "attest*")
	}
	// Not "test-env" or "test-cluster": a deployment for trying things out has real secrets.
	return isDataFolder(name) || matchesAny(name, "testing", "testsuite", "testcases", "test*util*", "test*helper*", "test*support",
		"test*ca", "test*pki", "spec", "e2e", "mocks", "snapshots", "fuzz", "bogo")
}

func isSettings(name string) bool {
	return matchesAny(name, "*.yml", "*.yaml", "*.json", "*.toml", "*.ini", "*.cfg", "*.conf", "*.config", "*.properties",
		"*.tfvars", "*.xml") && !matchesAny(name, "messages*", "strings.xml")
}

func isTranslationFolder(name string) bool {
	return matchesAny(name, "*locale", "*locales", "i18n", "l10n", "lang", "langs", "languages", "translations", "messages")
}

func isExampleFolder(name string) bool {
	return matchesAny(name, "example", "examples", "samples", "demos")
}

func isTestSource(name string) bool {
	stem := name[:strings.LastIndexByte(name, '.')]
	return strings.HasSuffix(stem, "Test") || strings.HasSuffix(stem, "Tests") ||
		matchesAny(stem, "test*", "*_test", "*-test", "*.test", "*_tests", "*selftest*", "*_spec", "*.spec", "conftest")
}

// isCode recognises the languages in which an unquoted word is a name and not a value. Shell is not among them.
func isCode(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 {
		return false
	}
	switch name[dot+1:] {
	case "go", "rs", "c", "h", "cc", "cpp", "cxx", "hpp", "hh", "m", "mm", "s", "S", "asm", "cu", "dts", "dtsi", "zig",
		"java", "kt", "kts", "scala", "groovy", "gradle",
		"cs", "fs", "vb", "swift", "dart", "ex", "exs", "erl", "hs", "ml", "clj", "lua", "pl", "pm", "php", "r", "R", "jl",
		"py", "pyi", "rb", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "vue", "svelte", "proto", "tf", "hcl":
		return true
	}
	return false
}

// matchesAny matches name, in any ASCII case, against lower-case globs.
func matchesAny(name string, globs ...string) bool {
	for _, glob := range globs {
		if name == "" {
			return false
		}
		// Most globs fail on their first or last byte, which is much quicker to see.
		first, last := glob[0], glob[len(glob)-1]
		if (first == '*' || first == lower(name[0])) && (last == '*' || last == lower(name[len(name)-1])) && matchFold(glob, name) {
			return true
		}
	}
	return false
}

// MayHoldSettings reports whether a file's name is one that programs keep their settings under. Beside the usual
// formats, it takes in every name that starts with a dot, ends in "rc", or speaks of configuration.
func MayHoldSettings(path string) bool {
	name := baseName(path)
	return isSettings(name) || matchesAny(name, ".*", "*rc", "*config*", "*settings*")
}
