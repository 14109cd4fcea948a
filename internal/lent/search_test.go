//go:build linux

package lent

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/testbed"
)

type files = map[string]string

// These are made up, and spelt in parts so that this file holds no secret.
const (
	token      = "ghp_" + "Zq8vN2rT7kLpXw4mB9cD" + "f3GhJ6sY1aE5uR0oKiVn"
	code       = "const token = '" + token + "'\n"
	variables  = "PASSWORD=" + "Zq8vN2rT7kLp\n"
	privateKey = "-----BEGIN PRIVATE" + " KEY-----\nMC4CAQAwBQYDK2VwBCIEIJ7Zq8vN2rT7kLpXw4mB9cDf3GhJ6sY1aE5uR0oKiVnQ\n-----END PRIVATE" +
		" KEY-----\n"
)

// A fixture is a lent folder, with the memory and the clock of its searches.
type fixture struct {
	*testing.T
	Folder
	memory Memory
	// ahead is how far the searches' clock is ahead of the files', so that no status is too recent to be remembered.
	ahead time.Duration
}

func newFixture(t *testing.T, kind Kind) *fixture {
	memory := Memory{Dir: t.TempDir() + "/lent", RecentFile: t.TempDir() + "/recent"}
	return &fixture{t, Folder{Path: t.TempDir(), Kind: kind, As: "node_modules"}, memory, 3 * time.Second}
}

// write gives the files a later time of change than all before them.
func (f *fixture) write(content files) {
	clock := f.memory.Dir + "-clock"
	tick := func() time.Time {
		testbed.Write(f, filepath.Dir(clock), files{filepath.Base(clock): "x"})
		info, err := os.Stat(clock)
		if err != nil {
			f.Fatal(err)
		}
		return info.ModTime()
	}
	for before := tick(); !tick().After(before); {
	}
	testbed.Write(f, f.Path, content)
}

func (f *fixture) install(content files) {
	f.write(content)
	f.write(files{".package-lock.json": "{}"})
}

// finds wants the paths of the findings, with a star after each that is masked.
func (f *fixture) finds(want string) {
	f.Helper()
	findings, err := beginAt(time.Now().Add(f.ahead), f.memory)([]Folder{f.Folder})
	var got []string
	for _, finding := range findings {
		name := strings.TrimPrefix(finding.Path, f.Path+"/")
		if masked := string(finding.Masked); masked != "" {
			name += "*"
			if original, _ := os.ReadFile(finding.Path); len(masked) != len(original) || strings.Contains(masked, token) {
				f.Errorf("%s is masked as %q", name, masked)
			}
		}
		got = append(got, name)
	}
	if strings.Join(got, " ") != want || err != nil {
		f.Errorf("found %q, %v; want %q", got, err, want)
	}
}

func TestWhatIsKeptOut(t *testing.T) {
	for _, c := range []struct {
		name             string
		installed, added files
		withhold, allow  []string
		want             string
	}{
		{name: "a package's own logins", installed: files{"a/.env": variables, "a/b/.npmrc": "_authToken=" + token},
			want: "a/.env a/b/.npmrc"},
		{name: "what a package needs", installed: files{"a/ssl/server.key": privateKey, "a/x.js": code, "a/.npmrc": "fund=false",
			"a/.env.example": "A="}},
		{name: "added files", installed: files{"a/x.js": ""}, added: files{"a/deploy": privateKey, "a/y.js": code},
			want: "a/deploy a/y.js*"},
		{name: "an edited file", installed: files{"a/x.js": ""}, added: files{"a/x.js": code}, want: "a/x.js*"},
		{name: "no package manager", added: files{"a/x.js": code, "a/test/fixtures/key.pem": privateKey}, want: "a/x.js*"},
		{name: "what tools and people keep there", installed: files{".cache/a/x.js": code, "bin/activate": code},
			want: ".cache/a/x.js* bin/activate*"},
		{name: "a program", added: files{"a/tool": "\x7fELF\n" + code}},
		{name: "--withhold", installed: files{"a/schema.sql": "x"}, added: files{"a/dump.SQL": "x"}, withhold: []string{"*.sql"},
			want: "a/dump.SQL"},
		{name: "--allow", added: files{"a/.env": variables, "b/.env": variables}, allow: []string{"/node_modules/a/.env"}, want: "b/.env"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, Own)
			f.Withhold = c.withhold
			f.Allow = c.allow
			if c.installed != nil {
				f.install(c.installed)
			}
			f.write(c.added)
			f.finds(c.want)
			f.finds(c.want)
		})
	}
}

func TestALaterSearchSeesEachChange(t *testing.T) {
	f := newFixture(t, Own)
	f.install(files{"a/b/c/x.js": "", "a/.npmrc": "fund=false"})
	f.finds("")
	f.write(files{"a/b/c/.env": variables})
	f.finds("a/b/c/.env")
	f.write(files{"a/b/c/x.js": code, "a/.npmrc": "_authToken=" + token})
	f.finds("a/.npmrc a/b/c/.env a/b/c/x.js*")
	f.install(files{"other/x.js": ""})
	f.finds("a/.npmrc a/b/c/.env a/b/c/x.js*")
	if err := os.Rename(f.Path+"/a/b/c", f.Path+"/other/d"); err != nil {
		t.Fatal(err)
	}
	f.write(files{"a/.npmrc": "", "other/d/x.js": "clean"})
	f.finds("other/d/.env")
	f.Allow = []string{".env"}
	f.finds("")
}

// newLargeFixture has too many installed files to watch them all, and has been searched once.
func newLargeFixture(t *testing.T, content files) *fixture {
	f := newFixture(t, Own)
	for i := range mostWatched + 1 {
		content[fmt.Sprint("many/", i)] = ""
	}
	f.install(content)
	f.finds("")
	return f
}

func TestInALargeFolderSecretsAndSettingsAreWatchedByName(t *testing.T) {
	// Each has a folder to itself, since a change to one watched file has its whole folder read.
	edits := files{
		"a/.npmrc": "_authToken=" + token, "b/server.key": privateKey, "c/config.js": code, "d/app.yml": "token: " + token,
		"e/package.json": `{"token": "` + token + `"}`, "f/.toolrc": "token=" + token, "g/settings.py": "TOKEN = '" + token + "'",
	}
	installed := files{}
	for name := range edits {
		installed[name] = ""
	}
	f := newLargeFixture(t, installed)
	f.write(edits)
	f.finds("a/.npmrc b/server.key c/config.js* d/app.yml* e/package.json* f/.toolrc* g/settings.py*")
}

func TestSettingsDoNotCrowdOutTheFilesThatWereEdited(t *testing.T) {
	f := newFixture(t, Own)
	content := files{}
	for i := range mostWatched + 1 {
		content[fmt.Sprint("many/", i, ".json")] = ""
	}
	f.install(content)
	f.write(files{"own/x.js": ""})
	f.finds("")
	f.write(files{"own/x.js": code})
	f.finds("own/x.js*")
}

func TestInALargeFolderAnyOtherEditInPlaceWaitsForASweep(t *testing.T) {
	f := newLargeFixture(t, files{"a/x.js": "", "b/x.js": "", "c/x.js": ""})
	f.write(files{"a/x.js": code, "c/new.js": code})
	f.finds("c/new.js*")
	f.ahead += sweepPeriod + time.Second
	f.finds("a/x.js* c/new.js*")
	f.ahead = 3 * time.Second
	f.finds("a/x.js* c/new.js*")
	f.write(files{"b/x.js": code})
	f.memory.Sweep = true
	f.finds("a/x.js* b/x.js* c/new.js*")
}

func TestAnotherWorkspaceReadsNoUnchangedFile(t *testing.T) {
	f := newFixture(t, Own)
	f.write(files{"a/x.js": code})
	f.finds("a/x.js*")
	// Only the record has this rule, so a search that returns it has not read the file.
	remembered := f.memory.load(f.Folder)
	remembered.Listings[1].Files[0].Finding.Rule = "remembered"
	f.memory.save(remembered)
	for _, sweep := range []bool{false, true} {
		other := Memory{Dir: f.memory.Dir, RecentFile: t.TempDir() + "/recent", Sweep: sweep}
		findings, err := beginAt(time.Now().Add(f.ahead), other)([]Folder{f.Folder})
		if err != nil || len(findings) != 1 || findings[0].Rule != "remembered" {
			t.Errorf("sweep %v: found %+v, %v", sweep, findings, err)
		}
	}
}

func TestARecordThatIsDamagedOrForgottenIsMadeAgain(t *testing.T) {
	f := newFixture(t, Own)
	f.write(files{"a/x.js": code})
	f.finds("a/x.js*")
	testbed.Write(t, f.memory.Dir, files{f.key(): "damaged"})
	f.finds("a/x.js*")
	for _, c := range []struct {
		maxAge time.Duration
		kept   bool
	}{{time.Hour, true}, {-time.Hour, false}} {
		if err := Forget(f.memory.Dir, c.maxAge); err != nil || (f.memory.load(f.Folder) != nil) != c.kept {
			t.Errorf("after %v the record should be kept: %v (%v)", c.maxAge, c.kept, err)
		}
	}
	f.finds("a/x.js*")
}

func TestAnUnchangedFolderIsNotSearchedAgain(t *testing.T) {
	f := newFixture(t, Own)
	f.write(files{"a/x.js": code})
	now := time.Now().Add(f.ahead)
	first, _ := f.search(nil, now, true)
	if second, err := f.search(first, now, false); second != first || err != nil {
		t.Errorf("it was searched again: %v", err)
	}
	// Another change could get the same time as one that is this recent.
	early := now.Add(-time.Minute)
	first, _ = f.search(nil, early, true)
	if second, _ := f.search(first, early, false); second == first {
		t.Error("a status as recent as the search was believed")
	}
}

func TestOnlyTheTopOfWhatIsDownloadedIsSearched(t *testing.T) {
	f := newFixture(t, Downloaded)
	content := files{".netrc": "machine a login b password c", "host/.env": variables, "host/x.js": code}
	for i := range mostDownloaded {
		content[fmt.Sprint("host/", i, "/.env")] = variables
	}
	f.write(content)
	f.finds(".netrc host/.env")
}

func TestARepositoryThatTracksASecretLosesItsObjects(t *testing.T) {
	f := newFixture(t, Own)
	f.write(files{"tracks/.env": variables, "ignores/.env": variables, "ignores/.gitignore": ".env"})
	git := exec.Command("sh", "-ec", `for d in *; do git init -q --template= $d; git -C $d add .; done
		git -C ignores remote add origin https://me:`+token+`@example.com/x`)
	git.Dir = f.Path
	git.Env = []string{"PATH=" + os.Getenv("PATH")}
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	f.finds("ignores/.env ignores/.git/config* tracks/.env tracks/.git/objects")
}
