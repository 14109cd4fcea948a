package config

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
)

// Trust lets the project's file widen rights, in this folder and until its text
// changes. granted lists what that lets it do, as "key = value" for display.
func Trust(projectRoot, stateDir string) (granted []string, err error) {
	doc, run, err := readProject(projectRoot, Run{})
	if err != nil {
		return nil, err
	}
	if doc.values == nil {
		return nil, fault.New(fault.Usage, "there is no %s to trust", doc.path).WithHint("run this in a project that has one")
	}
	record, digest, err := trustRecord(doc, stateDir)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(record), 0o700)
	}
	if err == nil {
		err = replaceFile(record, []byte(digest))
	}
	if err != nil {
		return nil, fault.New(fault.Usage, "cannot record trust: %w", err).WithHint("make %s writable, or set FERRY_HOME", stateDir)
	}
	// What would loosen the most cautious user's config is all that the file can ever grant.
	_, widenings := narrowed(Run{Hold: new(true), Strict: new(true)}, run)
	for _, w := range widenings {
		granted = append(granted, w.key+" = "+w.value)
	}
	return granted, nil
}

// trustRecord returns where the file's record lies, and what it says while the file is trusted.
func trustRecord(doc *document, stateDir string) (path, digest string, err error) {
	root, err := filepath.Abs(filepath.Dir(doc.path))
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	name, sum := sha256.Sum256([]byte(root)), sha256.Sum256(doc.text)
	return filepath.Join(stateDir, "trust", hex.EncodeToString(name[:])), hex.EncodeToString(sum[:]) + "\n", err
}

// isTrusted judges the very text that was parsed. A record that cannot be read grants nothing.
func isTrusted(doc *document, stateDir string) bool {
	record, digest, err := trustRecord(doc, stateDir)
	if err != nil || stateDir == "" {
		return false
	}
	recorded, err := os.ReadFile(record)
	return err == nil && string(recorded) == digest
}

// readProject returns the project's file, and base with all that it says laid over.
func readProject(projectRoot string, base Run) (*document, Run, error) {
	doc, err := readDocument(filepath.Join(projectRoot, ProjectFile))
	if err != nil || doc.values == nil {
		return doc, base, err
	}
	for _, k := range new(Config).userKeys(doc) {
		if _, present := doc.values[k.name]; present && k.name != "run" {
			return nil, base, fault.New(fault.Usage, "%s: a project cannot set %s", doc.place([]string{k.name}), k.name).
				WithHint("move it to your own config; %s takes only [run]", ProjectFile)
		}
	}
	err = doc.apply(nil, doc.values, []key{{name: "run", keys: base.keys(doc.path)}})
	return doc, base, err
}

func (c *Config) applyProject(projectRoot, stateDir string) error {
	doc, run, err := readProject(projectRoot, c.Run)
	if err != nil {
		return err
	}
	safe, widenings := narrowed(c.Run, run)
	if len(widenings) == 0 || isTrusted(doc, stateDir) {
		c.Run = run
		return nil
	}
	c.Run = safe
	for _, w := range widenings {
		c.Untrusted = append(c.Untrusted, w.key)
	}
	return nil
}

// A widening is a setting by which a project lets more out, or more in.
type widening struct{ key, value string }

type widenings []widening

// note takes a key of [run], and its value as TOML.
func (w *widenings) note(key, value string) { *w = append(*w, widening{"run." + key, value}) }

// text notes a setting that the project has changed.
func (w *widenings) text(key, user, merged string) {
	if merged != user {
		w.note(key, quote(merged))
	}
}

// list notes the entries that the project has added.
func (w *widenings) list(key string, user, merged []string) {
	if added := merged[len(user):]; len(added) > 0 {
		w.note(key, quoteList(added))
	}
}

// keepOn returns the safe value of a switch that is the safer when on.
func (w *widenings) keepOn(key string, user, merged *bool) *bool {
	if user != nil && *user && merged != nil && !*merged {
		w.note(key, "false")
		return user
	}
	return merged
}

// narrowed takes the user's settings and the same with a project's laid over.
// It returns the latter without what widens rights, and what that was.
// It starts from the user's, so that a key not named here has no effect untrusted.
func narrowed(user, merged Run) (safe Run, w widenings) {
	safe = user
	safe.History, safe.MaxSize, safe.Timeout, safe.Fresh = merged.History, merged.MaxSize, merged.Timeout, merged.Fresh
	w.text("on", user.On, merged.On)
	w.list("include", user.Include, merged.Include)
	var negated []string
	safe.Withhold = slices.Clone(user.Withhold)
	for _, glob := range merged.Withhold[len(user.Withhold):] {
		if strings.HasPrefix(glob, "!") {
			negated = append(negated, glob)
		} else {
			safe.Withhold = append(safe.Withhold, glob)
		}
	}
	w.list("withhold", nil, negated)
	w.list("allow", user.Allow, merged.Allow)
	w.list("env", user.Env, merged.Env)
	safe.Hold = w.keepOn("hold", user.Hold, merged.Hold)
	safe.Strict = w.keepOn("strict", user.Strict, merged.Strict)
	safe.Idle, safe.Layout = merged.Idle, user.Layout.narrowed(merged.Layout, &w)
	safe.Sandbox = user.Sandbox.narrowed(merged.Sandbox, &w)
	safe.Network = user.Network.narrowed(merged.Network, &w)
	safe.Agent = user.Agent.narrowed(merged.Agent, &w)
	safe.Tools = user.Tools.narrowed(merged.Tools, &w)
	return safe, w
}
