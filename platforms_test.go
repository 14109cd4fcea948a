//go:build !race

package ferry

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A listed package is what `go list` says of one.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	Module          struct{ Main bool }

	checked map[string]*types.Package
}

func (p listed) Import(path string) (*types.Package, error) {
	if vendored, ok := p.ImportMap[path]; ok {
		path = vendored
	}
	return p.checked[path], nil
}

// Checking types takes seconds, where compiling all dependencies for another platform takes a minute.
func TestTheCommandTypeChecksForOtherPlatforms(t *testing.T) {
	for _, platform := range []string{"darwin/arm64", "linux/arm64"} {
		t.Run(platform, func(t *testing.T) {
			system, arch, _ := strings.Cut(platform, "/")
			list := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,Module", "./cmd/ferry")
			list.Env = append(list.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0")
			out, err := list.Output()
			if err != nil {
				t.Fatal(err)
			}
			positions, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
			// A package is listed after all that it imports.
			for packages := json.NewDecoder(bytes.NewReader(out)); packages.More(); {
				p := listed{checked: checked}
				err := packages.Decode(&p)
				if err == nil && checked[p.ImportPath] == nil {
					checked[p.ImportPath], err = p.check(positions, arch)
				}
				if err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func (p listed) check(positions *token.FileSet, arch string) (*types.Package, error) {
	var files []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	checker := types.Config{Importer: p, IgnoreFuncBodies: !p.Module.Main, Sizes: types.SizesFor("gc", arch)}
	return checker.Check(p.ImportPath, positions, files, nil)
}
