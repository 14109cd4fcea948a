package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/ferry/ferry"

// A sourcePackage is one package of the product, parsed and type-checked for Linux.
type sourcePackage struct {
	*types.Package
	files []*ast.File
	info  *types.Info
}

// product returns the root package and those in internal, without the test helpers.
func product(t *testing.T) []sourcePackage {
	t.Helper()
	packages, err := loadOnce()
	if err != nil {
		t.Fatal(err)
	}
	return packages
}

var loadOnce = sync.OnceValues(load)

// A listedPackage is one answer of `go list`.
type listedPackage struct {
	ImportPath, Dir, Export string
	GoFiles                 []string
}

func load() ([]sourcePackage, error) {
	list := exec.Command("go", "list", "-deps", "-export", "-json=ImportPath,Dir,Export,GoFiles", module+"/cmd/...")
	list.Env = append(list.Environ(), "GOOS=linux")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	exports := map[string]string{}
	positions := token.NewFileSet()
	imports := importer.ForCompiler(positions, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var packages []sourcePackage
	// go list prints a package after all that it imports.
	for answers := json.NewDecoder(bytes.NewReader(out)); answers.More(); {
		var listed listedPackage
		if err := answers.Decode(&listed); err != nil {
			return nil, err
		}
		exports[listed.ImportPath] = listed.Export
		if listed.ImportPath != module && !strings.HasPrefix(listed.ImportPath, module+"/internal/") {
			continue
		}
		checked, err := typeCheck(listed, positions, imports)
		if err != nil {
			return nil, err
		}
		packages = append(packages, checked)
	}
	return packages, nil
}

func typeCheck(listed listedPackage, positions *token.FileSet, imports types.Importer) (p sourcePackage, err error) {
	for _, name := range listed.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(listed.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return p, err
		}
		p.files = append(p.files, file)
	}
	p.info = &types.Info{
		Types:     map[ast.Expr]types.TypeAndValue{},
		Defs:      map[*ast.Ident]types.Object{},
		Uses:      map[*ast.Ident]types.Object{},
		Instances: map[*ast.Ident]types.Instance{},
	}
	config := types.Config{Importer: imports, Sizes: types.SizesFor("gc", "amd64")}
	p.Package, err = config.Check(listed.ImportPath, positions, p.files, p.info)
	return p, err
}

// pointee returns the type that is left of t without its aliases and pointers.
func pointee(t types.Type) types.Type {
	t = types.Unalias(t)
	if pointer, ok := t.(*types.Pointer); ok {
		return pointee(pointer.Elem())
	}
	return t
}

// hasMethod reports whether t, or a pointer to it, has an exported method of that name.
func hasMethod(t types.Type, name string) bool {
	return types.NewMethodSet(types.NewPointer(t)).Lookup(nil, name) != nil
}
