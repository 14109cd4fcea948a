package ferry

import (
	"io/fs"
	"os/exec"
	"strings"
	"testing"
)

// A program that uses the library compiles its node from nodeSource, so a file that is missing there fails only at a user's.
func TestTheEmbeddedSourceHasAllThatTheNodeImports(t *testing.T) {
	const files = `{{if and .Module .Module.Main}}{{$package := .ImportPath}}
		{{range .GoFiles}}{{$package}}/{{.}} {{end}}
		{{range .SFiles}}{{$package}}/{{.}} {{end}}
		{{range .EmbedFiles}}{{$package}}/{{.}} {{end}}{{end}}`
	for _, architecture := range []string{"amd64", "arm64"} {
		list := exec.Command("go", "list", "-deps", "-f", files, "./cmd/ferry-node")
		list.Env = append(list.Environ(), "GOOS=linux", "GOARCH="+architecture, "CGO_ENABLED=0")
		out, err := list.Output()
		needed := strings.Fields(string(out))
		if err != nil || len(needed) == 0 {
			t.Fatalf("go list named %d files: %v", len(needed), err)
		}
		for _, path := range append(needed, "go.mod", "go.sum") {
			path = strings.TrimPrefix(path, "github.com/ferry/ferry/")
			if _, err := fs.Stat(nodeSource, path); err != nil {
				t.Errorf("the node for %s needs %s; add it to the go:embed lines above nodeSource", architecture, path)
			}
		}
	}
}
