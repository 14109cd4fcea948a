package config

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/settings"
)

// Trust lets the project's file widen rights, in this folder and until its text
// changes. granted lists what that lets it do, as "key = value" for display.
func Trust(projectRoot, stateDir string) (granted []string, err error) {
	doc, project, err := readProject(projectRoot, settings.Values{})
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
	for _, option := range keyOptions() {
		if _, present := project.texts[option.Key()]; present && option.MayLoosen(project.values) {
			granted = append(granted, "run."+option.Key()+" = "+project.showGrant(option))
		}
	}
	return granted, nil
}

// showGrant returns, as TOML, the part of an option's value that needs trust.
func (l *layer) showGrant(option settings.Option) string {
	if option.Syntax().IsList() {
		_, needTrust := option.Project.Split(l.texts[option.Key()])
		return quoteList(needTrust)
	}
	text := option.Show(l.values)
	isNumber := option.Syntax() == settings.Number || option.Expected() == settings.ExpectedSize
	if isNumber || option.Syntax() == settings.Switch {
		return text
	}
	return quote(text)
}

// trustRecord returns where the file's record lies, and what it says while the file is trusted.
func trustRecord(doc *document, stateDir string) (path, digest string, err error) {
	root, err := filepath.Abs(filepath.Dir(doc.path))
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	name := sha256.Sum256([]byte(root))
	sum := sha256.Sum256(doc.text)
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

// readProject returns the project's file, and all that it says laid over base.
func readProject(projectRoot string, base settings.Values) (*document, *layer, error) {
	doc, err := readConfig(filepath.Join(projectRoot, ProjectFile))
	if err != nil {
		return nil, nil, err
	}
	project := newLayer(doc.path, base)
	if doc.values == nil {
		return doc, project, nil
	}
	if err := refuseUserKeys(doc); err != nil {
		return nil, nil, err
	}
	return doc, project, doc.apply(nil, doc.values, []key{{name: "run", keys: project.keys()}})
}

// refuseUserKeys refuses a project's file that has a key which only the user's config may have.
func refuseUserKeys(doc *document) error {
	for _, k := range new(Config).userKeys(doc, new(layer)) {
		if _, present := doc.values[k.name]; present && k.name != "run" {
			return fault.New(fault.Usage, "%s: a project cannot set %s", doc.place([]string{k.name}), k.name).
				WithHint("move it to your own config; %s takes only [run]", ProjectFile)
		}
	}
	run, _ := doc.values["run"].(map[string]any)
	for _, option := range keyOptions() {
		if option.Project == settings.Forbidden && run[option.Key()] != nil {
			return fault.New(fault.Usage, "%s: a project cannot set %s", doc.place([]string{"run", option.Key()}), option.Key()).
				WithHint("move it to your own config, or pass --%s", option.Name)
		}
	}
	return nil
}

// applyProject lays the project's file over c.Run: all of it if it is trusted, and else what only tightens.
func (c *Config) applyProject(projectRoot, stateDir string) error {
	doc, project, err := readProject(projectRoot, c.Run)
	if err != nil {
		return err
	}
	for _, option := range keyOptions() {
		if !option.Tighten(&c.Run, project.values) {
			c.Untrusted = append(c.Untrusted, "run."+option.Key())
		}
	}
	if len(c.Untrusted) == 0 || isTrusted(doc, stateDir) {
		c.take(project)
		c.Untrusted = nil
		return nil
	}
	// Of the lists of globs, only withhold has entries that count without trust.
	for _, typed := range project.typedGlobs["withhold"] {
		globs, _ := readGlob(typed, withholding) // it has been read once already
		counted, needTrust := settings.OnlyPositive.Split(globs)
		if len(needTrust) == 0 {
			counted = []string{typed}
		}
		c.addTypedGlobs("withhold", counted)
	}
	return nil
}
