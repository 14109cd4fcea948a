package object

import (
	"os"
	"path/filepath"
	"testing"
)

func TestSharingReplacesADamagedPackOfTheSameSizeAndTime(t *testing.T) {
	s, err := OpenStore(t.TempDir(), SHA1)
	must(t, err)
	defer s.Close()
	addPacks(t, s, 1)
	name := s.List()[0].Name
	source := s.filesOf(name)[0]
	info, err := os.Stat(source)
	must(t, err)

	dir := t.TempDir()
	target := filepath.Join(dir, "pack", name+".pack")
	must(t, os.Mkdir(filepath.Dir(target), 0o755))
	must(t, os.WriteFile(target, make([]byte, info.Size()), 0o644))
	must(t, os.Chtimes(target, info.ModTime(), info.ModTime()))

	must(t, s.Share(name, dir))
	if !s.hasChecksum(target) {
		t.Error("the damaged pack is still there")
	}
}
