package state

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ferry/ferry/internal/fault"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeFiles creates plain files under dir, with their folders.
func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o600))
	}
}

func wantNames(t *testing.T, dir string, want ...string) {
	t.Helper()
	if got := Names(dir); !slices.Equal(got, want) {
		t.Errorf("the folder holds %q, want %q", got, want)
	}
}

func TestWriteReplacesAFileAndLeavesNoOther(t *testing.T) {
	for _, durability := range []Durability{Durable, Disposable} {
		dir := t.TempDir()
		for _, want := range []string{"a long first version", "", "\x00\xff"} {
			must(t, Write(dir+"/file", []byte(want), durability))
			if got, err := Read(dir + "/file"); got != want || err != nil {
				t.Errorf("read %q (%v), want %q", got, err, want)
			}
		}
		wantNames(t, dir, "file")
	}
}

func TestAFailedWriteLeavesNoTemporaryFile(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"folder/file": ""})
	if Write(dir+"/folder", []byte("data"), Durable) == nil {
		t.Error("a file replaced a folder")
	}
	wantNames(t, dir, "folder")
}

func TestWriteOnceKeepsTheFirstVersion(t *testing.T) {
	dir := t.TempDir()
	must(t, WriteOnce(dir+"/file", []byte("first")))
	must(t, WriteOnce(dir+"/file", []byte("second")))
	if got, err := Read(dir + "/file"); got != "first" || err != nil {
		t.Errorf("read %q (%v)", got, err)
	}
	wantNames(t, dir, "file")
}

func TestReadChecksTheChecksum(t *testing.T) {
	// This is the stored format: the data, and its CRC-32C in big-endian order.
	const stored = "123456789\xe3\x06\x92\x83"
	for _, c := range []struct {
		name, content string
		want          error
	}{
		{"whole", stored, nil},
		{"a changed byte", "0" + stored[1:], ErrDamaged},
		{"cut short", stored[:len(stored)-1], ErrDamaged},
		{"added to", stored + "\n", ErrDamaged},
		{"empty", "", ErrDamaged},
	} {
		dir := t.TempDir()
		writeFiles(t, dir, map[string]string{"file": c.content})
		data, err := Read(dir + "/file")
		if !errors.Is(err, c.want) || (data == "123456789") != (c.want == nil) {
			t.Errorf("%s: read %q (%v), want the error %v", c.name, data, err, c.want)
		}
	}
	if _, err := Read(t.TempDir() + "/none"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}

func TestASavedTypeMayGainFieldsButNotChangeThem(t *testing.T) {
	type first struct{ Path string }
	type extended struct {
		Path string
		Size int
	}
	type retyped struct{ Path int }
	path := t.TempDir() + "/file"
	must(t, Save(path, &first{"not UTF-8: \xff"}, Durable))
	if got, err := Load[extended](path); got != (extended{Path: "not UTF-8: \xff"}) || err != nil {
		t.Errorf("loaded %+v (%v)", got, err)
	}
	if _, err := Load[retyped](path); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("a field of another type gives %v, want an error that names the file", err)
	}
}

func TestOpen(t *testing.T) {
	const accepted fault.Code = 0
	summed := "123456789\xe3\x06\x92\x83"
	for _, c := range []struct {
		name  string
		files map[string]string
		want  fault.Code
	}{
		{"a new folder", nil, accepted},
		{"this format", map[string]string{"format": "1\n"}, accepted},
		{"a later format", map[string]string{"format": "2\n"}, fault.Refused},
		{"a file of that name that is not ferry's", map[string]string{"format": ""}, fault.Refused},
		{"the user's files under other names", map[string]string{"notes": "mine"}, accepted},
		{"the user's files under a name that ferry cleans up", map[string]string{"runs/1/record": "mine"}, fault.Transfer},
		{"ferry's id without the format", map[string]string{"id": summed}, accepted},
		{"ferry's id with an emptied format", map[string]string{"id": summed, "format": ""}, accepted},
		{"ferry's run without the format", map[string]string{"runs/1/record": summed}, accepted},
		{"ferry's store without the format", map[string]string{"node/stores/" + Key("a") + "/file": ""}, accepted},
		{"ferry's stamp without the format", map[string]string{"collected": stampText}, accepted},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir() + "/state"
			writeFiles(t, dir, c.files)
			got := accepted
			err := Open(dir)
			if err != nil {
				got = fault.From(err, fault.Usage).Code
			}
			if got != c.want {
				t.Fatalf("the code is %d (%v), want %d", got, err, c.want)
			}
			want := map[string]string{}
			maps.Copy(want, c.files)
			if got == accepted {
				want["format"] = "1\n"
			}
			for name, content := range want {
				if data, err := os.ReadFile(filepath.Join(dir, name)); string(data) != content || err != nil {
					t.Errorf("%s holds %q (%v), want %q", name, data, err, content)
				}
			}
		})
	}
}

func TestOpenMakesOnlyAnEmptyFolderPrivate(t *testing.T) {
	for want, files := range map[fs.FileMode]map[string]string{0o700: nil, 0o755: {"notes": "mine"}} {
		dir := t.TempDir()
		writeFiles(t, dir, files)
		must(t, os.Chmod(dir, 0o755))
		must(t, Open(dir))
		info, err := os.Stat(dir)
		must(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("with %v the mode is %v, want %v", files, got, want)
		}
	}
}

func TestManyMayOpenANewFolderAtOnce(t *testing.T) {
	dir := t.TempDir() + "/state"
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if err := Open(dir); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	wantNames(t, dir, "format")
}

func TestKeys(t *testing.T) {
	// Stored folders are named by keys, so the digest must never change.
	if got := Key("ab", "c"); got != "430fb1b4ac43316eca81fab2" || got == Key("a", "bc") {
		t.Errorf("the key is %s", got)
	}
	for name, want := range map[string]bool{Key(): true, "": false, "..": false, "a/b": false, "AB": false,
		strings.Repeat("a", 65): false} {
		if IsKey(name) != want {
			t.Errorf("IsKey(%q) is not %v", name, want)
		}
	}
}

func TestDueOncePerPeriod(t *testing.T) {
	stamp := t.TempDir() + "/stamp"
	got := []bool{Due(stamp, time.Hour), Due(stamp, time.Hour)}
	must(t, os.Chtimes(stamp, time.Time{}, time.Now().Add(-2*time.Hour)))
	got = append(got, Due(stamp, time.Hour), Due(stamp, time.Hour))
	if want := []bool{false, false, true, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWhichLocksExcludeEachOther(t *testing.T) {
	for _, c := range []struct {
		held, asked Sharing
		want        error
	}{{Shared, Shared, nil}, {Shared, Exclusive, ErrBusy}, {Exclusive, Shared, ErrBusy}, {Exclusive, Exclusive, ErrBusy}} {
		dir := t.TempDir()
		first, err := TryLock(dir, c.held)
		must(t, err)
		second, err := TryLock(dir, c.asked)
		if !errors.Is(err, c.want) || Busy(dir) != (c.held == Exclusive) {
			t.Errorf("%+v: the error is %v, and Busy is %v", c, err, Busy(dir))
		}
		second.Release()
		first.Release()
		first.Release()
		last, err := TryLock(dir, Exclusive)
		must(t, err)
		last.Release()
	}
}

func TestAcquireGivesUpWithItsContext(t *testing.T) {
	dir := t.TempDir() + "/new/folder"
	lock, err := Acquire(t.Context(), dir, Exclusive)
	must(t, err)
	defer lock.Release()
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("the user gave up")
	cancel(cause)
	if _, err := Acquire(ctx, dir, Shared); !errors.Is(err, cause) {
		t.Errorf("the error is %v", err)
	}
}

func TestAWaiterLocksTheFolderThatReplacesADiscardedOne(t *testing.T) {
	parent := t.TempDir()
	dir := parent + "/folder"
	writeFiles(t, parent, map[string]string{"folder/old": "", "folder" + TrashSuffix + "/older": ""})
	first, err := TryLock(dir, Exclusive)
	must(t, err)
	defer first.Release()
	var second *Lock
	acquired := make(chan error)
	go func() {
		var err error
		second, err = Acquire(t.Context(), dir, Exclusive)
		acquired <- err
	}()
	must(t, Discard(dir))
	must(t, <-acquired)
	defer second.Release()
	if !Busy(dir) {
		t.Error("the new folder is not locked")
	}
	wantNames(t, parent, "folder")
	wantNames(t, dir)
}

func TestRemoveAllOpensLockedFoldersAndFollowsNoSymlink(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"outside/file": "stays", "tree/closed/file": "", "tree/read-only/inner/file": ""})
	must(t, os.Symlink("../outside", dir+"/tree/link"))
	must(t, os.Symlink("outside", dir+"/link"))
	must(t, os.Chmod(dir+"/tree/closed", 0))
	must(t, os.Chmod(dir+"/tree/read-only", 0o500))
	for _, name := range []string{"tree", "link", "missing"} {
		must(t, RemoveAll(filepath.Join(dir, name)))
	}
	wantNames(t, dir, "outside")
	if got := Usage(dir); got != int64(len("stays")) {
		t.Errorf("%d bytes are left", got)
	}
}

func TestRemoveAllTakesATreeDeeperThanAPathMayBeLong(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	must(t, root.MkdirAll("tree"+strings.Repeat("/"+strings.Repeat("a", 100), 60), 0o700))
	must(t, RemoveAll(dir+"/tree"))
	wantNames(t, dir)
}
