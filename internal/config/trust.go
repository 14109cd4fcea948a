package config

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/fault"
)

// Trust lets the project's file widen rights, in this folder and until its text
// changes. granted lists what that lets it do, as "key = value" for display.
func Trust(projectRoot, stateDir string) (granted []string, err error) {
	doc, run, err := readProject(projectRoot, cautious())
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
	_, widenings := narrowed(cautious(), run)
	for _, w := range widenings {
		granted = append(granted, w.key+" = "+w.value)
	}
	return granted, nil
}

// cautious returns the tightest settings that a user could have, with a text that
// no file can hold for each choice that a project could replace.
func cautious() Run {
	const own = "\x00"
	on := new(true)
	return Run{
		On: own, History: "none", MaxSize: 1, Timeout: 1, Idle: 1, Hold: on, Strict: on, Fresh: on,
		Sandbox: Sandbox{Kind: own, Image: own, Memory: minMemory, CPUs: minCPUs, Pids: minPids},
		Network: Network{Capture: on, UpstreamProxy: own, UpstreamCA: own},
		Agent:   Agent{Profile: own},
		Tools:   Tools{Setup: own, NoLend: on},
	}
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
	doc, err := readConfig(filepath.Join(projectRoot, ProjectFile))
	if err != nil || doc.values == nil {
		return doc, base, err
	}
	for _, k := range new(Config).userKeys(doc) {
		if _, present := doc.values[k.name]; present && k.name != "run" {
			return nil, base, fault.New(fault.Usage, "%s: a project cannot set %s", doc.place([]string{k.name}), k.name).
				WithHint("move it to your own config; %s takes only [run]", ProjectFile)
		}
	}
	if run, _ := doc.values["run"].(map[string]any); run["no_project_config"] != nil {
		return nil, base, fault.New(fault.Usage, "%s: a project cannot set no_project_config", doc.place([]string{"run", "no_project_config"})).
			WithHint("move it to your own config, or pass --no-project-config")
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
