package propose

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"github.com/ferry/ferry/internal/object"
)

// maxPointer bounds the blob that stands for a file in Git LFS.
const maxPointer = 1024

// lfsStore returns the folder from which a push uploads the files in Git LFS.
func (p *proposer) lfsStore(ctx context.Context) (string, error) {
	storage := cmp.Or(p.config.Get("lfs.storage"), "lfs")
	if filepath.IsAbs(storage) {
		return filepath.Join(storage, "objects"), nil
	}
	common, err := p.git.Line(ctx, "", "rev-parse", "--path-format=absolute", "--git-common-dir")
	return filepath.Join(common, storage, "objects"), err
}

// open returns what a push of a blob publishes, and its size. For a pointer of Git LFS that is the file, if this machine has it.
func (in inspector) open(id object.ID) (io.ReadCloser, int64, error) {
	r, err := in.objects.Open(id)
	if err != nil {
		return nil, 0, err
	} else if r.Size > maxPointer {
		return r, r.Size, nil
	}
	defer r.Close()
	blob, err := io.ReadAll(r)
	if sum := pointedAt(string(blob)); sum != "" && err == nil {
		path := filepath.Join(in.lfsStore, sum[:2], sum[2:4], sum)
		if info, err := os.Stat(path); err == nil {
			file, err := os.Open(path)
			return file, info.Size(), err
		}
	}
	return io.NopCloser(bytes.NewReader(blob)), r.Size, err
}

// pointedAt returns the SHA-256 that a pointer names. It returns "" for any other text, and so for a pointer that has more to search.
func pointedAt(text string) string {
	if found := pointer().FindStringSubmatch(text); found != nil {
		return found[1]
	}
	return ""
}

var pointer = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^version https://git-lfs\.github\.com/spec/v1\s+oid sha256:([0-9a-f]{64})\s+size \d+\s*$`)
})
