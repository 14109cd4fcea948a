package mask

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/secret"
)

const value, other = "Zq8vN2rT7kLp", "Wx3mB9cD4fGh"

func open(t *testing.T, dir, seed string) *Ledger {
	t.Helper()
	ledger, err := Open(dir, seed)
	if err != nil {
		t.Fatal(err)
	}
	return ledger
}

// masked returns text with a placeholder for the first secretValue in it.
func masked(t *testing.T, ledger *Ledger, path, text, secretValue string) string {
	t.Helper()
	start := strings.Index(text, secretValue)
	got, err := ledger.Mask(path, secret.Uncommitted, []byte(text),
		[]secret.Find{{Rule: "rule", Start: start, End: start + len(secretValue)}})
	if err != nil || len(got) != len(text) || bytes.Contains(got, []byte(secretValue)) {
		t.Fatalf("%q became %q (%v)", text, got, err)
	}
	return string(got)
}

func TestAValueIsPutBackOnlyInItsOwnFile(t *testing.T) {
	ledger := open(t, t.TempDir(), "seed")
	sent := masked(t, ledger, "a", "key="+value, value)
	masked(t, ledger, "b", other, other)
	for path, want := range map[string]string{"a": "key=" + value + " key=" + value, "b": sent + " " + sent, "c": sent + " " + sent} {
		if got := string(ledger.Restore(path, []byte(sent+" "+sent))); got != want {
			t.Errorf("in %s it came home as %q, want %q", path, got, want)
		}
	}
	found := slices.Collect(maps.Values(ledger.Placeholders().In([]byte("x" + sent))))
	if len(found) != 1 || !slices.Equal(found[0], []string{"a"}) {
		t.Errorf("the placeholder is said to come from %q", found)
	}
}

func TestAPlaceholderIsTheSameOnlyInOneHome(t *testing.T) {
	dir := t.TempDir()
	first := masked(t, open(t, dir, "seed"), "a", value, value)
	if again := masked(t, open(t, dir, "seed"), "a", value, value); again != first {
		t.Errorf("one home made %q and %q", first, again)
	}
	if foreign := masked(t, open(t, dir, "another"), "a", value, value); foreign == first {
		t.Errorf("two homes made %q", first)
	}
}

func TestAFileThatAlreadyHoldsItsPlaceholderIsNotMasked(t *testing.T) {
	ledger := open(t, t.TempDir(), "seed")
	text := value + " " + masked(t, ledger, "a", value, value)
	_, err := ledger.Mask("a", secret.Uncommitted, []byte(text), []secret.Find{{Rule: "rule", End: len(value)}})
	if !errors.Is(err, ErrAmbiguous) {
		t.Errorf("the error is %v", err)
	}
}

func TestTwoProcessesAddToOneLedger(t *testing.T) {
	dir := t.TempDir()
	first, second := open(t, dir, "seed"), open(t, dir, "seed")
	sent := masked(t, first, "a", value, value) + masked(t, second, "a", other, other)
	if err := errors.Join(first.Save(t.Context(), dir), second.Save(t.Context(), dir)); err != nil {
		t.Fatal(err)
	}
	if got := string(open(t, dir, "seed").Restore("a", []byte(sent))); got != value+other {
		t.Errorf("it came home as %q", got)
	}
}

func TestALedgerIsKeptWhileItsRepositoryIs(t *testing.T) {
	dir, repository := filepath.Join(t.TempDir(), "ledger"), t.TempDir()
	ledger := open(t, dir, "seed")
	masked(t, ledger, "a", value, value)
	if err := errors.Join(ledger.Save(t.Context(), repository), Discard(dir)); err != nil || !open(t, dir, "seed").Has("a") {
		t.Fatalf("the ledger is gone (%v)", err)
	}
	if err := errors.Join(os.Remove(repository), Discard(dir)); err != nil || open(t, dir, "seed").Has("a") {
		t.Errorf("the ledger is still there (%v)", err)
	}
}

func TestKnownValuesAreFoundWhereverTheyStand(t *testing.T) {
	ledger := open(t, t.TempDir(), "seed")
	empty := ledger.Known().Digest
	ledger.Learn(".env", [][]byte{[]byte(value)})
	known := ledger.Known()
	if known.Digest == empty {
		t.Error("the digest has not changed")
	}
	want := []secret.Find{{Rule: `a secret of ".env"`, Line: 2, Start: 3, End: 3 + len(value)}}
	if got := known.Add("notes", []byte("a\nb"+value+"c"), nil); !slices.Equal(got, want) {
		t.Errorf("found %v, want %v", got, want)
	}
	for cut := range len(value) {
		watcher := known.Watch()
		for _, piece := range []string{"before ", value[:cut], value[cut:], " after"} {
			_, _ = watcher.Write([]byte(piece))
		}
		if watcher.Rule != want[0].Rule {
			t.Errorf("a value that is cut after %d bytes is not found", cut)
		}
	}
}

func TestMergedFindsCoverBoth(t *testing.T) {
	a := []secret.Find{{Rule: "a", Start: 0, End: 4}, {Rule: "a", Start: 10, End: 14}}
	b := []secret.Find{{Rule: "b", Start: 2, End: 6}, {Rule: "b", Start: 10, End: 14}, {Rule: "b", Start: 20, End: 24}}
	want := []secret.Find{{Rule: "a", Start: 0, End: 6}, {Rule: "a", Start: 10, End: 14}, {Rule: "b", Start: 20, End: 24}}
	if got := Merge(a, b); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
