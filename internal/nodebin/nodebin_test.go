package nodebin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/state"
	"github.com/ferry/ferry/internal/testbed"
)

func TestACarriedProgramIsUnpackedOnce(t *testing.T) {
	release, content := t.TempDir(), strings.Repeat("a program ", 1000)
	testbed.Write(t, release, map[string]string{carriedPath("arm64"): content, "file": ""})
	if err := pack(filepath.Join(release, carriedPath("arm64"))); err != nil {
		t.Fatal(err)
	}
	sum, _ := os.ReadFile(filepath.Join(release, carriedPath("arm64")+sumSuffix))
	homes := map[string]string{"in the cache": t.TempDir(), "with no cache to write in": release + "/file", "with no home": ""}
	for name, home := range homes {
		t.Run(name, func(t *testing.T) {
			t.Setenv("HOME", home)
			t.Setenv("XDG_CACHE_HOME", "")
			b, unpacked := &Builder{Fallback: t.TempDir()}, 0
			get := func(key string, wantUnpacked int) Program {
				t.Helper()
				program, err := b.cached(t.Context(), key, func(path string) error {
					unpacked++
					return unpack(os.DirFS(release), "arm64", path)
				})
				got, _ := os.ReadFile(program.Path)
				if err != nil || string(got) != content || program.Sum != string(sum) || unpacked != wantUnpacked {
					t.Fatalf("got %+v, %v after %d unpackings, want %d", program, err, unpacked, wantUnpacked)
				}
				return program
			}
			get("old", 1)
			os.Remove(get("old", 1).Path)
			old, recent := get("old", 2), get("recent", 3)

			if err := os.Chtimes(filepath.Dir(old.Path), time.Time{}, time.Now().Add(-2*staleAfter)); err != nil {
				t.Fatal(err)
			}
			get("new", 4)
			if state.Exists(old.Path) || !state.Exists(recent.Path) {
				t.Error("a new program must remove the stale one, and only that")
			}
		})
	}
}
