package source

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry/internal/git"
	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/runs"
	"github.com/ferry/ferry/internal/secret"
	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/tree"
)

func TestAddressesLoseTheirCredentials(t *testing.T) {
	for address, want := range map[string]string{
		"https://host/a.git":               "https://host/a.git",
		"git@host:a.git":                   "git@host:a.git",
		"ssh://git@host:22/a.git":          "ssh://git@host:22/a.git",
		"../a.git":                         "../a.git",
		"https://secret@host/a.git":        "https://host/a.git",
		"https://me:sec@r/et@host/a.git":   "https://host/a.git",
		"git+ssh://me:secret@host/a.git":   "git+ssh://host/a.git",
		"me:secret@host:a.git":             "host:a.git",
		"hg::https://me:secret@host/a":     "hg::https://host/a",
		"https://host/a.git?token=secret":  "https://host/a.git",
		"https://host/a.git?token=sec@ret": "https://withheld",
		"https://me:sec#ret@host/a.git":    "https://withheld",
		"ssh://k3Jd9x2LmQ7vT1zR@host/a":    "ssh://host/a",
		"https://host/k3Jd9x2LmQ7vT1zR/a":  "https://host/withheld/a",
		"git@host:a.git?key=secret":        "git@host:a.git",
		"https://host/org/aws-ec2-s3-v2":   "https://host/org/aws-ec2-s3-v2",
		"ext::sshpass -p secret ssh host":  "ext::withheld",
	} {
		if got := withoutCredentials(address); got != want {
			t.Errorf("%s became %s, want %s", address, got, want)
		}
	}
}

func TestGitReadsTheConfigThatIsWritten(t *testing.T) {
	want := git.Config{{Key: "user.name", Value: " a \"b\" \\ #c;\n\td "}, {Key: `branch.a"b.c\d.merge`, Value: ""},
		{Key: "user.email", Value: "e"}}
	testbed.EachGit(t, func(t *testing.T, g testbed.Git) {
		var got git.Config
		out := g.Feed(t, t.TempDir(), string(encodeConfig(want)), "config", "-z", "--list", "--file", "-")
		for record := range strings.SplitSeq(strings.TrimSuffix(out, "\x00"), "\x00") {
			key, value, _ := strings.Cut(record, "\n")
			got = append(got, git.Setting{Key: key, Value: value})
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}

// A field that is lost on the way to disk shows only on a warm trip.
func TestAMemoIsSavedWhole(t *testing.T) {
	id := object.SHA1.Sum(object.Blob, nil)
	secrets := []runs.Secret{{Path: ".env", ID: id, Rule: "rule"}}
	ids := []object.ID{id}
	finds := []secret.Find{{Rule: "rule", Line: 1, Start: 2, End: 3}}
	want := memo{
		HistoryKey: "a", StagedKey: "b", CopiesKey: "c",
		Findings: findings{Secrets: secrets, Outside: secrets, Tainted: []tainted{{"a", id, secret.Pushed, finds}}, Published: true,
			Unpushed: []string{"a"},
			Recent:   ids},
		FindingsKey: "e", StagedSecretsKey: "f", TwinsKey: "g", Twins: map[object.ID][]protocol.Masked{id: {{ID: id, As: id}}},
		StagedSecrets: []stagedSecret{{"path", id, secret.Ruling{Verdict: secret.Verdict{Rule: "rule", Line: 1, Named: true},
			Finds: finds}}},
		Copies: secrets, Stored: map[string]object.ID{"d": id},
		History: history{extent{[]object.ID{id}, []object.ID{id}, []string{"pack-a.pack"}}, []git.Ref{{Name: "refs/heads/main", ID: id}}},
		Staged:  []stagedFile{{"path", blob{object.File, id}}},
	}
	path := filepath.Join(t.TempDir(), "memo")
	if err := state.Save(path, &want, state.Disposable); err != nil {
		t.Fatal(err)
	}
	got, err := state.Load[memo](path)
	if diff := cmp.Diff(want, got, cmp.Comparer(func(a, b object.ID) bool { return a == b })); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestAReceiptGivesBackItsExtent(t *testing.T) {
	ids := []object.ID{object.SHA256.Sum(object.Blob, nil), object.SHA256.Sum(object.Blob, []byte("a"))}
	for _, want := range []extent{{}, {Tips: ids}, {Tips: ids[:1], Boundary: ids}, {Tips: ids, Packs: []string{"a.pack", "b.pack"}}} {
		got := parseReceipt(want.receipt())
		if !slices.Equal(got.Tips, want.Tips) || !slices.Equal(got.Boundary, want.Boundary) || !slices.Equal(got.Packs, want.Packs) {
			t.Errorf("%v came back as %v", want, got)
		}
	}
}

func TestLargestNamesWhatFillsAFolder(t *testing.T) {
	var files tree.Manifest
	for path, size := range map[string]int64{"data/raw/huge": 1000, "data/notes": 1, "src/a": 50, "src/b": 50, "tiny": 1} {
		files = append(files, tree.Entry{Path: path, Version: tree.Version{Mode: object.File, Size: size}})
	}
	files.Sort()
	if got, want := Largest(files, 2), []Part{{"data/raw/huge", 1000}, {"src/", 100}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
