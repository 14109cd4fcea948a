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

// A bench is a lent folder, and the clock of its searches.
type bench struct {
	*testing.T
	Folder
	memory string
	// ahead is how far the searches' clock is ahead of the files', so that no status is too recent to be remembered.
	ahead time.Duration
}

func newBench(t *testing.T, kind Kind) *bench {
	return &bench{t, Folder{Path: t.TempDir(), Kind: kind, As: "node_modules"}, t.TempDir() + "/memory", 3 * time.Second}
}

// write gives the files a later time of change than all before them.
func (b *bench) write(content files) {
	clock := b.memory + "-clock"
	tick := func() time.Time {
		testbed.Write(b, filepath.Dir(clock), files{filepath.Base(clock): "x"})
		info, err := os.Stat(clock)
		if err != nil {
			b.Fatal(err)
		}
		return info.ModTime()
	}
	for before := tick(); !tick().After(before); {
	}
	testbed.Write(b, b.Path, content)
}

func (b *bench) install(content files) {
	b.write(content)
	b.write(files{".package-lock.json": "{}"})
}

// finds wants the paths of the findings, with a star after each that is masked.
func (b *bench) finds(want string) {
	b.Helper()
	findings, err := beginAt(time.Now().Add(b.ahead), b.memory)([]Folder{b.Folder})
	var got []string
	for _, finding := range findings {
		name := strings.TrimPrefix(finding.Path, b.Path+"/")
		if masked := string(finding.Masked); masked != "" {
			name += "*"
			if original, _ := os.ReadFile(finding.Path); len(masked) != len(original) || strings.Contains(masked, token) {
				b.Errorf("%s is masked as %q", name, masked)
			}
		}
		got = append(got, name)
	}
	if strings.Join(got, " ") != want || err != nil {
		b.Errorf("found %q, %v; want %q", got, err, want)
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
			b := newBench(t, Own)
			b.Withhold = c.withhold
			b.Allow = c.allow
			if c.installed != nil {
				b.install(c.installed)
			}
			b.write(c.added)
			b.finds(c.want)
			b.finds(c.want)
		})
	}
}

func TestALaterSearchSeesEachChange(t *testing.T) {
	b := newBench(t, Own)
	b.install(files{"a/b/c/x.js": "", "a/.npmrc": "fund=false"})
	b.finds("")
	b.write(files{"a/b/c/.env": variables})
	b.finds("a/b/c/.env")
	b.write(files{"a/b/c/x.js": code, "a/.npmrc": "_authToken=" + token})
	b.finds("a/.npmrc a/b/c/.env a/b/c/x.js*")
	b.install(files{"other/x.js": ""})
	b.finds("a/.npmrc a/b/c/.env a/b/c/x.js*")
	if err := os.Rename(b.Path+"/a/b/c", b.Path+"/other/d"); err != nil {
		t.Fatal(err)
	}
	b.write(files{"a/.npmrc": "", "other/d/x.js": "clean"})
	b.finds("other/d/.env")
	b.Allow = []string{".env"}
	b.finds("")
}

func TestInALargeFolderAnEditInPlaceWaitsForTheSweep(t *testing.T) {
	b := newBench(t, Own)
	many := files{"b/.npmrc": "", "c/x.js": ""}
	for i := range mostWatched {
		many[fmt.Sprint("a/", i)] = ""
	}
	b.install(many)
	b.finds("")
	b.write(files{"a/1": code, "b/.npmrc": "_authToken=" + token, "c/new.js": code})
	b.finds("b/.npmrc c/new.js*")
	b.ahead += sweepPeriod
	b.finds("a/1* b/.npmrc c/new.js*")
}

func TestAnUnchangedFolderIsNotSearchedAgain(t *testing.T) {
	b := newBench(t, Own)
	b.write(files{"a/x.js": code})
	now := time.Now().Add(b.ahead)
	first, _ := b.search(nil, now)
	if second, err := b.search(first, now); second != first || err != nil {
		t.Errorf("it was searched again: %v", err)
	}
	// Another change could get the same time as one that is this recent.
	early := now.Add(-time.Minute)
	first, _ = b.search(nil, early)
	if second, _ := b.search(first, early); second == first {
		t.Error("a status as recent as the search was believed")
	}
}

func TestOnlyTheTopOfWhatIsDownloadedIsSearched(t *testing.T) {
	b := newBench(t, Downloaded)
	content := files{".netrc": "machine a login b password c", "host/.env": variables, "host/x.js": code}
	for i := range mostDownloaded {
		content[fmt.Sprint("host/", i, "/.env")] = variables
	}
	b.write(content)
	b.finds(".netrc host/.env")
}

func TestARepositoryThatTracksASecretLosesItsObjects(t *testing.T) {
	b := newBench(t, Own)
	b.write(files{"tracks/.env": variables, "ignores/.env": variables, "ignores/.gitignore": ".env"})
	git := exec.Command("sh", "-ec", `for d in *; do git init -q --template= $d; git -C $d add .; done
		git -C ignores remote add origin https://me:`+token+`@example.com/x`)
	git.Dir = b.Path
	git.Env = []string{"PATH=" + os.Getenv("PATH")}
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	b.finds("ignores/.env ignores/.git/config* tracks/.env tracks/.git/objects")
}
