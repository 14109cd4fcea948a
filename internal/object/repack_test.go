package object

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestRepackSendsJustWhatIsNamed(t *testing.T) {
	eachRepo(t, func(r repo) {
		r.history(5000, 6)
		for _, offsets := range []bool{true, false} {
			r.run("-c", fmt.Sprint("repack.useDeltaBaseOffset=", offsets), "repack", "-adfq")
			r.git.Feed(r, r.dir, fmt.Sprint("loose ", offsets), "hash-object", "-w", "--stdin")
			from := r.foreign()
			all := r.holdsAll(from)
			// Each object is left out once, so every base of a delta is.
			for i := range len(all) + 1 {
				wanted, byGit := slices.Delete(slices.Clone(all), i, min(i+1, len(all))), 0
				var pack bytes.Buffer
				must(r, from.Repack(&pack, wanted, func(ids []ID, w io.Writer) error {
					var list strings.Builder
					for _, id := range ids {
						fmt.Fprintln(&list, id)
					}
					byGit = len(ids)
					pack := r.git.Feed(r, r.dir, list.String(), "pack-objects", "--stdout", "-q")
					_, err := io.CopyBuffer(w, struct{ io.Reader }{strings.NewReader(pack)}, make([]byte, 7))
					return err
				}))
				to := newStore(r, r.hash)
				must(r, to.Ingest(&pack, IngestOptions{}))
				if to.open()[0].index.count != len(wanted) || slices.ContainsFunc(wanted, func(id ID) bool { return !to.Has(id) }) {
					r.Fatalf("without object %d, the pack has others than were named", i)
				}
				if i == len(all) && (byGit > 2 || !strings.Contains(r.verify(to), "chain length")) {
					r.Errorf("git packed %d objects, or the deltas are gone", byGit)
				}
			}
		}
	})
}

func TestRepackRefusesADamagedEntry(t *testing.T) {
	eachRepo(t, func(r repo) {
		r.history(5000, 1)
		r.run("repack", "-adq")
		all := r.holdsAll(r.foreign())
		packs, _ := filepath.Glob(r.dir + "/.git/objects/pack/*.pack")
		data, err := os.ReadFile(packs[0])
		data[len(data)/2]++
		must(r, errors.Join(err, os.Remove(packs[0]), os.WriteFile(packs[0], data, 0o600)))
		if err := r.foreign().Repack(io.Discard, all, nil); !errors.Is(err, ErrCorrupt) {
			r.Errorf("got %v", err)
		}
	})
}
