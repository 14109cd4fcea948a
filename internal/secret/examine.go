package secret

import (
	"bytes"
	"slices"
)

// Standing says how widely a file's bytes have already been shared.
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

// A Verdict says why a file is withheld. The zero Verdict means that the file may be sent.
type Verdict struct {
	// Rule is short text for people. It never holds the file's bytes.
	Rule string
	// Line counts from 1, and is set for a find in the content.
	Line int
	// Named says that the whole file is a secret, because of its name, its content or the user's glob. Its blob is
	// then withheld under every name that it has.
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

// Examine decides what happens to one version of a regular file. Content that may be sent at one standing may also
// be sent at the later ones.
func (r *Rules) Examine(path string, standing Standing, content []byte) Ruling {
	if r.Allowed(path) {
		return Ruling{}
	}
	fc := contextOf(path, standing)
	if verdict := r.judgeName(path, fc, content); verdict.Rule != "" {
		return Ruling{Verdict: verdict}
	}
	if rule := binaryKeyRule(content); rule != "" && !fc.sharesKeys() {
		return Ruling{Verdict: Verdict{Rule: rule, Named: true}}
	}
	if fc.isLoneSecret(path, content) {
		return Ruling{Verdict: Verdict{Rule: rulePassword, Line: 1, Named: true}}
	}
	finds := fc.find(content)
	if len(finds) > 0 && standing == Pushed && isDoctest(path, content) {
		fc.test = true
		fc.sample = true
		finds = fc.find(content)
	}
	if key := slices.IndexFunc(finds, func(f Find) bool { return f.Rule == rulePrivateKey }); key >= 0 {
		if text, _ := narrow(content); isKeyFile(text) {
			return Ruling{Verdict: Verdict{Rule: rulePrivateKey, Line: finds[key].Line, Named: true}}
		}
	}
	return Ruling{Finds: finds}
}

// judgeName withholds a file that matches the user's glob, or that has a suspect name which its content does not
// clear. head is the start of that content.
func (r *Rules) judgeName(path string, fc fileContext, head []byte) Verdict {
	if glob, ok := r.withhold.Pattern(path); ok {
		return Verdict{Rule: "--withhold " + glob, Named: true}
	}
	rule := r.nameRule(path)
	if rule == nil || rule.onlyUntilPushed && fc.standing == Pushed || rule.clears(path, fc.standing, head) ||
		rule.isFixture(path, fc, head) {
		return Verdict{}
	}
	return rule.verdict()
}

// isFixture reports whether a file with a secret's name is there for tests.
func (rule *nameRule) isFixture(path string, fc fileContext, content []byte) bool {
	switch {
	case rule.neverTemplate || fc.standing == Uncommitted:
		return false
	case rule.fixtures == keyFixtures:
		return fc.sharesKeys()
	case fc.isPublishedTest(), rule.fixtures == dataFixtures && inFolder(path, isDataFolder):
		// Such a file may also hold the real login of an integration test, so it is searched as if it lay elsewhere.
		return len(fileContext{standing: fc.standing, sample: true}.find(content)) == 0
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

// textOf returns content without a byte-order mark. UTF-16 is reduced to one byte for each unit.
func textOf(content []byte) []byte {
	text, _ := narrow(content)
	return bytes.TrimPrefix(text, []byte("\ufeff"))
}
