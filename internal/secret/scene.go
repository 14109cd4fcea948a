package secret

import "strings"

// A scene is what is known of a text apart from its bytes. The same bytes can be
// a password in a settings file, a variable in source code, and a vector in a test.
type scene struct {
	standing Standing
	// code is source code, in which only a literal can be a password.
	code bool
	// test is a test or its data, where made-up keys and passwords abound.
	test bool
	// sample is a test or an example, whose committed private keys are there to be shared.
	sample bool
	// logins is a file that is there for its logins, so that plain passwords count at any standing.
	logins bool
	// binary content is searched only for what cannot turn up by chance.
	binary bool
	// decoding says that the text was base64 in the file. What it encodes in turn is not looked into.
	decoding bool
}

func sceneOf(path string, standing Standing) scene {
	name := baseName(path)
	sc := scene{standing: standing, code: isCode(name)}
	sc.test = inFolder(path, isTestFolder) || sc.code && isTestSource(name)
	sc.sample = sc.test || inFolder(path, isExampleFolder) || matchesAny(name, "*dummy*", "*snakeoil*", "*testkey*")
	sc.logins = hasSuffixFold(name, ".tf") || hasSuffixFold(name, ".hcl") || hasSuffixFold(name, "nuget.config")
	return sc
}

// wantsPlainPasswords reports whether a password counts even if a person could have thought it up.
// One that a remote has already is most often a default that the project needs.
func (sc scene) wantsPlainPasswords() bool { return !sc.test && (sc.standing != Pushed || sc.logins) }

// sharesKeys reports whether private keys are taken for test keys.
func (sc scene) sharesKeys() bool { return sc.sample && sc.standing != Uncommitted }

// isPublishedTest reports whether only the tokens of known issuers count.
func (sc scene) isPublishedTest() bool { return sc.test && sc.standing == Pushed }

func inFolder(path string, is func(folder string) bool) bool {
	for {
		folder, rest, ok := strings.Cut(path, "/")
		if !ok || is(folder) {
			return ok
		}
		path = rest
	}
}

// isDataFolder knows the folders that hold nothing but test data.
func isDataFolder(name string) bool {
	name = strings.Trim(name, "_")
	return matchesAny(name, "fixture", "fixtures", "test*data", "test*fixtures", "test*files", "test*resources", "test*assets",
		"test*certs", "test*keys", "test*vectors")
}

func isTestFolder(name string) bool {
	return isDataFolder(name) || matchesAny(strings.Trim(name, "_"), "test", "*tests", "*-test", "*_test", "*.test", "testing", "testsuite",
		"testcases", "testutil*", "spec", "e2e", "mocks", "snapshots")
}

func isExampleFolder(name string) bool { return matchesAny(name, "example", "examples", "samples") }

func isTestSource(name string) bool {
	stem := name[:strings.LastIndexByte(name, '.')]
	return strings.HasSuffix(stem, "Test") || strings.HasSuffix(stem, "Tests") ||
		matchesAny(stem, "test*", "*_test", "*-test", "*.test", "*_tests", "*selftest*", "*_spec", "*.spec", "conftest")
}

// isCode knows the languages in which a bare word is a name, and no value. Shell is not among them.
func isCode(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 {
		return false
	}
	switch name[dot+1:] {
	case "go", "rs", "c", "h", "cc", "cpp", "cxx", "hpp", "hh", "m", "mm", "s", "S", "zig", "java", "kt", "kts", "scala", "groovy", "gradle",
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
