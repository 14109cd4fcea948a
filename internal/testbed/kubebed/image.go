//go:build linux

package kubebed

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

// Busybox is an image with a shell. Its entrypoint sleeps, so it also holds each pod's namespaces.
const Busybox = "localhost/busybox:test"

// BusyboxUser is that image's.
const BusyboxUser = "2345"

// ImageConfig is what an image says beside its files.
type ImageConfig struct {
	Entrypoint, Env []string
	User            string
}

// Import gives the node an image whose files are those in the tar archive layer.
func (c *Cluster) Import(name string, layer []byte, config ImageConfig) error {
	description, err := json.Marshal(map[string]any{
		"architecture": runtime.GOARCH, "os": "linux", "config": config,
		"rootfs": map[string]any{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}},
	})
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	err = errors.Join(err, addFile(files, "layer.tar", layer), addFile(files, "config.json", description),
		addFile(files, "manifest.json", fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, name)),
		files.Close())
	if err != nil {
		return err
	}
	return c.onNode(&archive, "ctr", "--namespace", "k8s.io", "images", "import", "-")
}

func addFile(files *tar.Writer, name string, content []byte) error {
	err := files.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))})
	_, writeErr := files.Write(content)
	return errors.Join(err, writeErr)
}

// BusyboxLayer returns the files of the image Busybox, or of one with only some of its programs.
func BusyboxLayer(only ...string) ([]byte, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	applets, listErr := exec.Command(path, "--list").Output()
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	err = errors.Join(err, listErr, files.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755}),
		addFile(files, "bin/busybox", program))
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" && (only == nil || slices.Contains(only, applet)) {
			err = errors.Join(err, files.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}))
		}
	}
	err = errors.Join(err, files.Close())
	return layer.Bytes(), err
}

func (c *Cluster) importBusybox() error {
	layer, err := BusyboxLayer()
	if err != nil {
		return err
	}
	return c.Import(Busybox, layer, ImageConfig{Entrypoint: []string{"sleep", "inf"}, Env: []string{"PATH=/bin"}, User: BusyboxUser})
}
