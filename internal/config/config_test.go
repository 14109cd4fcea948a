package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/testbed"
)

const userFile, projectFile = ".config/ferry/config.toml", "project/" + ProjectFile

// A home is a fresh home folder, with none of the real user's variables.
type home struct {
	*testing.T
	dir string
}

func newHome(t *testing.T, files map[string]string) home {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "FERRY_") || strings.HasPrefix(name, "XDG_") {
			t.Setenv(name, "")
		}
	}
	h := home{t, t.TempDir()}
	t.Setenv("HOME", h.dir)
	testbed.Write(t, h.dir, files)
	return h
}

func (h home) path(name string) string { return filepath.Join(h.dir, name) }

func (h home) load() (*Config, error) { return Load(h.path("project"), h.path("state")) }

func (h home) mustLoad() *Config {
	h.Helper()
	c, err := h.load()
	h.check(err)
	return c
}

func (h home) check(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h home) equal(got, want any) {
	h.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		h.Errorf("(-want +got)\n%s", diff)
	}
}

func (h home) refused(err error, want string) {
	h.Helper()
	usage, ok := errors.AsType[*fault.Error](err)
	if !ok || usage.Code != fault.Usage || !strings.Contains(usage.Message, want) || usage.Hint == "" ||
		strings.ContainsAny(usage.Message+usage.Hint, "\n\x1b") {
		h.Errorf("got %q, want a usage error with %q", err, want)
	}
}

func TestNoFilesGiveTheDefaults(t *testing.T) {
	h := newHome(t, nil)
	for _, variables := range [][2]string{{"FERRY_CONFIG", ""}, {"HOME", ""}, {"FERRY_CONFIG", os.DevNull}} {
		t.Setenv(variables[0], variables[1])
		c := h.mustLoad()
		h.equal([]any{c.Run, c.GC, c.HasNodes()}, []any{settings.Values{}, GC{7 * 24 * time.Hour, 20 << 30}, false})
	}
}

func TestLocations(t *testing.T) {
	h := newHome(t, nil)
	for _, c := range [][4]string{
		{"", "relative", h.path(".local/state/ferry"), h.path(userFile)},
		{"", "/xdg", "/xdg/ferry", "/xdg/ferry/config.toml"},
		{"~/own", "/xdg", h.path("own"), h.path("own")},
	} {
		for name, value := range map[string]string{
			"FERRY_HOME": c[0], "FERRY_CONFIG": c[0], "XDG_STATE_HOME": c[1], "XDG_CONFIG_HOME": c[1],
		} {
			t.Setenv(name, value)
		}
		state, stateErr := StateDir()
		file, fileErr := UserFile()
		h.check(errors.Join(stateErr, fileErr))
		h.equal([]string{state, file}, c[2:])
	}
}

func TestVariablesBeatTheProjectWhichBeatsTheUser(t *testing.T) {
	h := newHome(t, map[string]string{
		userFile: "[run]\non = 'big'\nhistory = 'full'\nmax_size = 3000\ntimeout = '1h'\nwithhold = ['a']\nhold = true\n" +
			"[gc]\nmax_age = '1d12h'\nbudget = '1G'",
		projectFile: "[run]\nhistory = 5\nmax_size = '2K'\nwithhold = ['b']\nfresh = true",
	})
	t.Setenv("FERRY_MAX_SIZE", "3K")
	t.Setenv("FERRY_TIMEOUT", "0")
	t.Setenv("FERRY_HOLD", "no")
	t.Setenv("FERRY_WITHHOLD", "c, d")
	c := h.mustLoad()
	h.equal(c.Run, settings.Values{
		On: "big", History: "5", MaxSize: 3072, Withhold: []string{"a", "b", "c", "d"}, Hold: new(false), Fresh: new(true),
	})
	h.equal(c.GC, GC{36 * time.Hour, 1 << 30})
	h.equal(c.Untrusted, []string(nil))

	t.Setenv("FERRY_HOLD", "maybe")
	_, err := h.load()
	h.refused(err, `FERRY_HOLD: "maybe" is neither`)
}

func inUTF16(t *testing.T, order unicode.Endianness, text string) string {
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestAConfigThatIsNamedMustExist(t *testing.T) {
	h := newHome(t, map[string]string{"project/a": "", ".config/ferry/a": ""})
	for _, file := range []string{userFile, projectFile} {
		h.check(os.Symlink("gone", h.path(file)))
		_, err := h.load()
		h.refused(err, "leads to no file")
		h.check(os.Remove(h.path(file)))
	}
	for _, file := range []string{"typo.toml", "project/a/config.toml"} {
		t.Setenv("FERRY_CONFIG", h.path(file))
		_, err := h.load()
		h.refused(err, "no such file")
	}
}

func TestEveryEncodingReadsTheSame(t *testing.T) {
	const text = "# é\r\n[run]\r\nwithhold = [\r\n  'é🚢',\r\n]\r\n"
	for _, encoded := range []string{text, "\ufeff" + text, inUTF16(t, unicode.LittleEndian, text), inUTF16(t, unicode.BigEndian, text)} {
		h := newHome(t, map[string]string{projectFile: encoded})
		h.equal(h.mustLoad().Run.Withhold, []string{"é🚢"})
	}
	h := newHome(t, map[string]string{userFile: "\xff\xfer\x00u\x00n\x00.\x00o\x00n\x00=\x00'\x00\xe9\x00'\x00"})
	h.equal(h.mustLoad().Run.On, "é")
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{userFile, "\ufeff# a\r\n[run]\r\nwithhld = []", "config.toml:3: unknown key run.withhld; the nearest known key is withhold"},
		{userFile, "[run]\nHold = true", ":2: unknown key run.Hold; the nearest known key is hold"},
		{userFile, "\n[node.a]", ":2: unknown key node; the nearest known key is nodes"},
		{userFile, "\nnodes = {a = {ssh = 'h', max-runs = 1}}", ":2: unknown key nodes.a.max-runs; the nearest known key is max_runs"},
		{userFile, "[run]\nregistry = 'a'", ":2: unknown key run.registry; it belongs at the top"},
		{projectFile, "withhold = ['a']", ".ferry.toml:1: unknown key withhold; it belongs under [run]"},
		{projectFile, `"\u001b[2J" = 1`, "unknown key"},
		{projectFile, "[run]\n[nodes.a]\nssh = 'h'", ":2: a project cannot set nodes"},
		{projectFile, "registry = 'a'", ":1: a project cannot set registry"},
		{projectFile, "gc.budget = 1", ":1: a project cannot set gc"},
		{userFile, "[run]\nallow = '.env'", `:2: run.allow: expected a list such as ["a", "b"], found text`},
		{userFile, "[run]\nallow = ['a', 1]", ":2: run.allow: entry 2: expected text"},
		{userFile, "[run]\nhold = 'true'", ":2: run.hold: expected true or false"},
		{userFile, "[run]\ntimeout = 30", `:2: run.timeout: "30" is not a duration`},
		{userFile, "[run]\nmax_size = 0", ":2: run.max_size: the size must be"},
		{userFile, "[run]\nhistory = 'all'", `:2: run.history: "all" is not`},
		{userFile, "[run]\nenv = ['=a']", ":2: run.env: entry 1"},
		{userFile, "[[run]]", ":1: run: expected a table"},
		{userFile, "[nodes]\nbig = 'h'", ":2: nodes.big: expected a table"},
		{userFile, "[nodes.a]\ndir = '/a'", ":1: nodes.a: the node has no ssh key"},
		{userFile, "[nodes.local]\nssh = 'h'", `:1: nodes.local: the name "local"`},
		{userFile, "[nodes.-a]\nssh = 'h'", "cannot be a node's name"},
		{userFile, "[nodes.a]\nssh = '-v'", `:2: nodes.a.ssh: "-v" is not an SSH destination`},
		{userFile, "[nodes.a]\nssh = 'h'\ndir = \"a\\nb\"", ":3: nodes.a.dir: \"a\\nb\" holds a control character"},
		{userFile, "[nodes.a]\nssh = 'h'\nmax_runs = -1", ":3: nodes.a.max_runs: -1 is out of range"},
		{userFile, "door = 'lan'", "no registry is set"},
		{userFile, "[run]\non = big", ":2: not valid TOML"},
		{userFile, "[run]\non = 'a'\non = 'b'", ":3: not valid TOML"},
		{userFile, "\n# caf\xe9", ":2: not UTF-8"},
		{userFile, "[\x00r\x00", ":1: not UTF-8"},
		{projectFile, strings.Repeat("#", maxConfig+1), "larger than"},
	} {
		h := newHome(t, map[string]string{c.file: c.text})
		_, err := h.load()
		h.refused(err, c.want)
	}
}

func TestAFIFODoesNotBlock(t *testing.T) {
	h := newHome(t, map[string]string{"project/a": ""})
	h.check(syscall.Mkfifo(h.path(projectFile), 0o600))
	_, err := h.load()
	h.refused(err, "not a regular file")
}

func TestWideningCountsOnlyWhileTrusted(t *testing.T) {
	const project = "[run]\non = 'far'\ninclude = ['x']\nwithhold = ['b', '!a']\nallow = ['.env']\nenv = ['TOKEN']\n" +
		"hold = false\nstrict = true\n"
	h := newHome(t, map[string]string{
		userFile:    "[run]\nwithhold = ['a']\nallow = ['mine']\nhold = true",
		projectFile: project, "copy/" + ProjectFile: project,
	})
	untrusted := func(c *Config) {
		t.Helper()
		h.equal(c.Run, settings.Values{Withhold: []string{"a", "b"}, Allow: []string{"mine"}, Hold: new(true), Strict: new(true)})
		h.equal(c.Untrusted, []string{"run.on", "run.include", "run.withhold", "run.allow", "run.env", "run.hold"})
	}
	untrusted(h.mustLoad())

	h.check(os.Symlink("project", h.path("link")))
	granted, err := Trust(h.path("link"), h.path("state"))
	h.check(err)
	h.equal(granted, []string{
		`run.on = "far"`, `run.include = ["x"]`, `run.withhold = ["!a"]`, `run.allow = [".env"]`, `run.env = ["TOKEN"]`,
		"run.hold = false",
	})
	c := h.mustLoad()
	h.equal(c.Untrusted, []string(nil))
	h.equal(c.Run, settings.Values{
		On: "far", Include: []string{"x"}, Withhold: []string{"a", "b", "!a"}, Allow: []string{"mine", ".env"},
		Env: []string{"TOKEN"}, Hold: new(false), Strict: new(true),
	})

	c, err = Load(h.path("copy"), h.path("state"))
	h.check(err)
	untrusted(c)
	testbed.Write(t, h.dir, map[string]string{projectFile: project + "# changed"})
	untrusted(h.mustLoad())

	_, err = Trust(h.dir, h.path("state"))
	h.refused(err, "there is no")
}

func TestGlobsAreKeptAsTypedToo(t *testing.T) {
	h := newHome(t, map[string]string{
		userFile:    "run.withhold = ['*.{a,b}']\nrun.allow = ['./mine']",
		projectFile: "run.withhold = ['./c', '!d', ' !f']\nrun.allow = ['theirs']",
	})
	t.Setenv("FERRY_WITHHOLD", "e")
	h.equal(h.mustLoad().RunAsTyped(), settings.Values{Withhold: []string{"*.{a,b}", "./c", "e"}, Allow: []string{"./mine"}})
	_, err := Trust(h.path("project"), h.path("state"))
	h.check(err)
	trusted := settings.Values{Withhold: []string{"*.{a,b}", "./c", "!d", " !f", "e"}, Allow: []string{"./mine", "theirs"}}
	h.equal(h.mustLoad().RunAsTyped(), trusted)
}
