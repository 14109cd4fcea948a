//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/testbed/enginebed"
	"github.com/ferry/ferry/internal/testbed/sshbed"
)

// A lane is one user who makes one run after another. It has a checkout and an SSH node that no other lane
// touches, so a fault always hits exactly one run.
type lane struct {
	*tally
	uid                             int
	home, checkout, state, farState string
	// witness is a folder that some commands write to directly, so that what
	// they did is known whatever becomes of their result.
	witness string
	// digest is what md5sum says of the files in src/, which nobody edits.
	digest string
	env    []string
	node   *sshbed.Node
	played int
	// journalLines counts the lines that commands have added to the journal so far.
	journalLines int
	// lengths has how long each sort of run has lately taken.
	lengths map[string]time.Duration
}

func homeOf(dir string, uid int) string { return fmt.Sprint(dir, "/", uid) }

func newLane(dir string, uid int, engine *enginebed.Engine, t *tally) (_ *lane, err error) {
	home := homeOf(dir, uid)
	l := &lane{
		tally: t, uid: uid, lengths: map[string]time.Duration{},
		home: home, checkout: home + "/project", state: home + "/state", witness: home + "-witness",
	}
	if l.node, err = sshbed.Start(sshbed.Options{Config: "SetEnv TMPDIR=" + l.farTemp()}); err != nil {
		return nil, err
	}
	l.farState = l.node.Home + "/state"
	l.env = append(engine.Env(uid), "PATH="+dir+"/bin:/usr/local/bin:/usr/bin:/bin", "HOME="+home, "TMPDIR="+l.temp(),
		"FERRY_HOME="+l.state, "FERRY_NODE="+dir+"/bin/ferry-node", "GIT_CONFIG_NOSYSTEM=1")
	key, err := os.ReadFile(l.node.Identity)
	files := map[string]string{
		".ssh/key": string(key), ".ssh/config": strings.ReplaceAll(l.node.SSHConfig("far"), l.node.Identity, home+"/.ssh/key"),
		".gitconfig":                "[user]\nname = Soak\nemail = soak@example.com\n[gc]\nauto = 0\n",
		".config/ferry/config.toml": fmt.Sprintf("[nodes.far]\nssh = 'far'\nssh_config = %q\ndir = %q\n", home+"/.ssh/config", l.farState),
		"project/.gitignore":        "cache\nlib/\n", "project/journal": "", "project/mine": "", "project/out/keep": "",
	}
	for i := range 200 {
		files[fmt.Sprintf("project/src/%d/%d.txt", i%20, i)] = strings.Repeat(fmt.Sprintln("a line of file", i), 50)
	}
	for name, content := range files {
		path := filepath.Join(home, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	}
	for _, shared := range []string{l.witness, l.temp(), l.farTemp()} {
		err = errors.Join(err, os.Mkdir(shared, 0o777), os.Chmod(shared, 0o777))
	}
	err = errors.Join(err, filepath.WalkDir(home, func(path string, _ fs.DirEntry, _ error) error { return os.Lchown(path, uid, uid) }))
	if err == nil {
		err = l.shell("git init -q -b main && git add -A && git commit -qm first")
	}
	l.digest = strings.TrimSpace(l.call(nil, "sh", "-c", "cat src/*/* | md5sum").stdout)
	return l, err
}

func (l *lane) close() {
	if !*keep {
		_ = l.node.Close() // its files go with the work folder
	}
}

func (l *lane) temp() string    { return l.home + "-tmp" }
func (l *lane) farTemp() string { return l.home + "-far-tmp" }

func (l *lane) shell(script string) error {
	if o := l.call(nil, "sh", "-ec", script); o.code != 0 {
		return errors.New(o.String())
	}
	return nil
}

func (l *lane) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(l.checkout, name)) // the caller reports what is missing
	return string(content)
}

func (l *lane) has(name string) bool {
	_, err := os.Lstat(filepath.Join(l.checkout, name))
	return err == nil
}

// edit appends a line to a file of the checkout, as its user.
func (l *lane) edit(name, line string) {
	file, err := os.OpenFile(filepath.Join(l.checkout, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err == nil {
		_, err = file.WriteString(line + "\n")
		err = errors.Join(err, file.Chown(l.uid, l.uid), file.Close())
	}
	if err != nil {
		l.find("user %d cannot edit: %v", l.uid, err)
	}
}

// play makes one run, with its fault, and checks it.
func (l *lane) play(e *episode) {
	if !e.damageIdleState() {
		e.damage = noDamage
	}
	began := time.Now()
	stop := e.arm()
	e.kind.act(e)
	took := time.Since(began)
	stop()
	if last := l.lengths[e.category()]; !e.struck {
		l.lengths[e.category()] = max(took, (took+last)/2)
	}
	e.recoverAsUser()
	e.landLeftOut()
	e.check()
	l.played++
	if l.played%tidyEvery == 0 {
		l.tidy()
	}
}
