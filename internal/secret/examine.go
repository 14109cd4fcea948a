package secret

import (
	"bytes"
	"slices"
)

// Standing says how far a file's bytes have already gone from their author.
type Standing uint8

const (
	// Uncommitted bytes are on disk or in the index only.
	Uncommitted Standing = iota
	// Committed bytes are in a commit that no remote has.
	Committed
	// Pushed bytes are in a commit that a remote has.
	Pushed
)

// MaxMasked is the size of the largest file that is masked. A larger one goes to ExamineStream.
const MaxMasked = 32 << 20

// A Verdict says why a file is withheld. With the zero Verdict, it travels.
type Verdict struct {
	// Rule is short text for people. It never holds the file's bytes.
	Rule string
	// Line counts from 1, and is set for a find in the content.
	Line int
	// Named says that the file is a secret as a whole, by its name, its content
	// or the user's glob, so that its blob is to be withheld under every name.
	Named bool
}

// A Find is the bytes [Start, End) of the raw content: the secret part of a token, without its issuer's prefix,
// a password, or one line of a private key. It never crosses a line break, and is at least six characters long.
type Find struct {
	Rule       string
	Line       int
	Start, End int
}

// A Ruling says what becomes of a file. If Verdict.Rule is set, it is withheld whole.
// Otherwise it travels, with Finds masked. Finds are sorted and disjoint.
type Ruling struct {
	Verdict
	Finds []Find
}

// Examine decides one version of a regular file. What travels at one standing also travels at the later ones.
func (r *Rules) Examine(path string, standing Standing, content []byte) Ruling {
	if r.Allowed(path) {
		return Ruling{}
	}
	sc := sceneOf(path, standing)
	if verdict := r.judgeName(path, sc, content); verdict.Rule != "" {
		return Ruling{Verdict: verdict}
	}
	if rule := binaryKeyRule(content); rule != "" && !sc.sharesKeys() {
		return Ruling{Verdict: Verdict{Rule: rule, Named: true}}
	}
	if sc.isLoneSecret(path, content) {
		return Ruling{Verdict: Verdict{Rule: rulePassword, Line: 1, Named: true}}
	}
	finds := sc.find(content)
	if len(finds) > 0 && standing == Pushed && isDoctest(path, content) {
		sc.test = true
		sc.sample = true
		finds = sc.find(content)
	}
	if key := slices.IndexFunc(finds, func(f Find) bool { return f.Rule == rulePrivateKey }); key >= 0 {
		if text, _ := narrow(content); isKeyFile(text) {
			return Ruling{Verdict: Verdict{Rule: rulePrivateKey, Line: finds[key].Line, Named: true}}
		}
	}
	return Ruling{Finds: finds}
}

// judgeName withholds a file for the user's glob, or for a name that head, the start of its content, does not clear.
func (r *Rules) judgeName(path string, sc scene, head []byte) Verdict {
	if glob, ok := r.withhold.Pattern(path); ok {
		return Verdict{Rule: "--withhold " + glob, Named: true}
	}
	rule := r.nameRule(path)
	if rule == nil || rule.lapses && sc.standing == Pushed || rule.clears(path, sc.standing, head) || rule.isFixture(path, sc, head) {
		return Verdict{}
	}
	return rule.verdict()
}

// isFixture reports whether a file with a secret's name is there for tests.
func (rule *nameRule) isFixture(path string, sc scene, content []byte) bool {
	switch {
	case rule.sealed || sc.standing == Uncommitted:
		return false
	case rule.fixtures == keyFixtures:
		return sc.sharesKeys()
	case sc.isPublishedTest(), rule.fixtures == dataFixtures && inFolder(path, isDataFolder):
		// Such a file may also hold the real login of an integration test, so it is searched as if it lay elsewhere.
		return len(scene{standing: sc.standing, sample: true}.find(content)) == 0
	}
	return false
}

// ClearsAsTemplate reports whether path is a template's name and content holds
// no secret. A template that the user withholds clears nothing.
func (r *Rules) ClearsAsTemplate(path string, content []byte) bool {
	if !IsTemplate(path) {
		return false
	}
	return r.Examine(path, Committed, content).Rule == "" && len(Search(content, Committed)) == 0
}

// textOf returns content without a byte order mark, and narrowed if it is UTF-16.
func textOf(content []byte) []byte {
	text, _ := narrow(content)
	return bytes.TrimPrefix(text, []byte("\ufeff"))
}
