package secret

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ferry/ferry/internal/testbed"
)

func goRoot(t testing.TB) fs.FS {
	out, err := exec.Command(testbed.Program(t, "go"), "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	return os.DirFS(strings.TrimSpace(string(out)))
}

func filesIn(t testing.TB, tree fs.FS, folder string) (paths []string) {
	err := fs.WalkDir(tree, folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func read(t testing.TB, tree fs.FS, path string) string {
	content, err := fs.ReadFile(tree, path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestCommittedGoToolchainTravels(t *testing.T) {
	rules, tree := New(nil, nil), goRoot(t)
	for _, path := range filesIn(t, tree, ".") {
		if v := judge(rules, path, read(t, tree, path), Committed); v != (Verdict{}) {
			t.Errorf("%s: %+v", path, v)
		}
	}
}

func TestOwnSourceTravelsUncommitted(t *testing.T) {
	rules, tree := New(nil, nil), os.DirFS(filepath.Join("..", ".."))
	for _, folder := range []string{"internal", "docs"} {
		for _, path := range filesIn(t, tree, folder) {
			if extension := filepath.Ext(path); extension != ".go" && extension != ".md" {
				continue
			}
			if v := judge(rules, path, read(t, tree, path), Uncommitted); v != (Verdict{}) {
				t.Errorf("%s: %+v; build made-up secrets at run time", path, v)
			}
		}
	}
}

func BenchmarkSuspect(b *testing.B) {
	rules, paths := New(nil, nil), filesIn(b, goRoot(b), ".")
	for i := 0; b.Loop(); i++ {
		if i == len(paths) {
			i = 0
		}
		rules.Suspect(paths[i])
	}
}

func BenchmarkScan(b *testing.B) {
	rules, tree := New(nil, nil), goRoot(b)
	var files [][]byte
	var size int64
	for _, path := range filesIn(b, tree, "src") {
		if strings.HasSuffix(path, ".go") {
			files = append(files, []byte(read(b, tree, path)))
			size += int64(len(files[len(files)-1]))
		}
	}
	b.SetBytes(size)
	for b.Loop() {
		for _, content := range files {
			rules.Examine("a.go", Pushed, content)
		}
	}
}
