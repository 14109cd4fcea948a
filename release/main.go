// Release writes what goreleaser packs beside the code: the node programs that
// the binary embeds, and in release/out the man pages and shell completions.
// It runs at the top of the module.
package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/ferry/ferry/internal/cli"
	"github.com/ferry/ferry/internal/nodebin"
)

const out = "release/out"

func main() {
	if err := errors.Join(os.RemoveAll(out), writeCompletions(), writeManual(), nodebin.Pack(context.Background(), ".")); err != nil {
		log.Fatal(err)
	}
}

func write(name string, content []byte) error {
	path := filepath.Join(out, name)
	// A package keeps these modes, so they must not depend on the umask.
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644), os.Chmod(path, 0o644))
}

func writeCompletions() (err error) {
	for shell, name := range map[string]string{"bash": "ferry.bash", "zsh": "_ferry", "fish": "ferry.fish"} {
		var script bytes.Buffer
		err = errors.Join(err, cli.WriteCompletion(cli.Verbs(), shell, &script), write("completions/"+name, script.Bytes()))
	}
	return err
}

func writeManual() (err error) {
	for name, page := range manual(cli.Verbs()) {
		var packed bytes.Buffer
		packer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // the level is valid
		_, writeErr := packer.Write([]byte(page))
		err = errors.Join(err, writeErr, packer.Close(), write("man/"+name+".1.gz", packed.Bytes()))
	}
	return err
}
