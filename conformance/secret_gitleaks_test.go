//go:build linux

package conformance

import (
	"archive/tar"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ferry/ferry/internal/testbed"
	"github.com/ferry/ferry/internal/testbed/leakbed"
)

// handOver prints a tar file of the working tree, and of every object that git inside can read.
const handOver = `out=$(mktemp -d)
mkdir "$out/tree"; tar -c --exclude=./.git . | tar -x -C "$out/tree"
git cat-file --batch-all-objects --batch >"$out/objects"
tar -c -C "$out" .`

func TestPromise3GitleaksFindsNothingInWhatTheCommandCanRead(t *testing.T) {
	w := locally(t)
	planted := w.plantEveryKindOfSecret()
	names := w.objectNames()
	trip := func() map[string]string {
		return unpackHandOver(t, w.run(handOver, "--history", "full").exits(0).stdout, names)
	}
	readable := trip()
	dir := t.TempDir()
	testbed.Write(t, dir, readable)
	for _, leak := range leakbed.Scan(t, dir) {
		t.Errorf("gitleaks finds %s in %s", leak.Rule, leak.File)
	}

	// Gitleaks would also pass over a secret with a placeholder beside it, or be content with an empty sandbox.
	all := strings.Join(slices.Collect(maps.Values(readable)), "\n")
	for place, samples := range planted {
		for _, sample := range samples {
			if strings.Contains(all, sample.Core) {
				t.Errorf("the command can read the %s in %s: %q", sample.Rule, place, sample.Text)
			}
			isKeyFile := place != "messages" && slices.Contains([]string{"age-secret-key", "pkcs12-file", "private-key"}, sample.Rule)
			if arrived := strings.Contains(all, label(place, sample)); arrived == isKeyFile {
				t.Errorf("the text around the %s in %s: arrived is %v", sample.Rule, place, arrived)
			}
		}
	}

	if diff := cmp.Diff(readable, trip()); diff != "" {
		t.Errorf("on a warm trip, the command reads something else:\n%s", diff)
	}
}

// label is an ordinary line that stands above each secret.
func label(place string, sample leakbed.Sample) string {
	return fmt.Sprintf("# %s %s\n\n", place, markOf(sample.Path)[:8])
}

// plantEveryKindOfSecret puts another secret of each kind that gitleaks knows in each place, and returns them by place.
func (w *world) plantEveryKindOfSecret() map[string][]leakbed.Sample {
	w.Helper()
	planted := map[string][]leakbed.Sample{}
	places := []string{"pushed", "deleted", "committed", "messages", "staged", "untracked"}
	for i, samples := range leakbed.Samples(w.T, 2, len(places)) {
		planted[places[i]] = samples
	}
	write := func(place string) {
		files := map[string]string{}
		for _, sample := range planted[place] {
			files[path.Join(place, sample.Path)] = label(place, sample) + sample.Text
		}
		testbed.Write(w, w.home, files)
		w.sh("cp -r ../" + place + " .") // so that the world's user owns them
	}
	write("pushed")
	write("deleted")
	w.commit("")
	w.commit("git rm -qr deleted")
	w.sh("git init -q --bare ../origin; git remote add origin ../origin; git push -qu origin HEAD")
	write("committed")
	w.commit("")

	var commits strings.Builder
	parent := "from " + strings.TrimSpace(w.sh("git rev-parse HEAD")) + "\n"
	planted["messages"] = slices.DeleteFunc(planted["messages"], func(sample leakbed.Sample) bool { return sample.NeedsPath })
	for _, sample := range planted["messages"] {
		message := label("messages", sample) + sample.Text
		fmt.Fprintf(&commits, "commit refs/heads/main\ncommitter A <a@example.com> 1700000000 +0000\ndata %d\n%s%s\n",
			len(message), message, parent)
		parent = ""
	}
	testbed.Write(w, w.dir, map[string]string{"../commits": commits.String()})
	w.sh("git fast-import --quiet <../commits")

	write("staged")
	w.sh("git add -A")
	write("untracked")
	return planted
}

// objectNames returns a file name for each object of the history and the index that has one.
func (w *world) objectNames() map[string]string {
	names := map[string]string{}
	for line := range strings.Lines(w.sh("git rev-list --objects --all --indexed-objects")) {
		if id, name, ok := strings.Cut(strings.TrimSpace(line), " "); ok {
			names[id] = path.Base(name)
		}
	}
	return names
}

// unpackHandOver returns what handOver printed as files. Some of gitleaks' rules go by a file's name, so each blob gets its own.
func unpackHandOver(t *testing.T, printed string, names map[string]string) map[string]string {
	t.Helper()
	files := map[string]string{}
	archive := tar.NewReader(strings.NewReader(printed))
	for header, err := archive.Next(); err != io.EOF; header, err = archive.Next() {
		var content []byte
		if err == nil {
			content, err = io.ReadAll(archive)
		}
		if err != nil {
			t.Fatal(err)
		}
		if header.Typeflag == tar.TypeReg {
			files[path.Clean(header.Name)] = string(content)
		}
	}
	objects := files["objects"]
	delete(files, "objects")
	for objects != "" {
		var id, kind string
		var size int
		header, rest, _ := strings.Cut(objects, "\n")
		if _, err := fmt.Sscan(header, &id, &kind, &size); err != nil {
			t.Fatalf("%q: %v", header, err)
		}
		content := rest[:size]
		objects = rest[size+1:]
		if kind == "commit" {
			// Beside the name of Sourcegraph, gitleaks takes the id of any tree or parent for a token.
			_, content, _ = strings.Cut(content, "\n\n")
		}
		// It also reports any file that is named as a key store, even if that is ferry's stand-in.
		files[path.Join("objects", id, kind+"-"+strings.TrimSuffix(names[id], ".p12"))] = content
	}
	return files
}
