package runs

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
)

// A listed package is what `go list` says of one.
type listed struct {
	ImportPath, Dir, Export string
	GoFiles, Deps           []string
}

func TestOnlyApplyWritesTheStatus(t *testing.T) {
	own := reflect.TypeFor[Record]().PkgPath()
	packages := listPackages(t)
	files := token.NewFileSet()
	compiled := importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(packages[path].Export) })
	inApply := 0
	for _, p := range packages {
		if p.ImportPath != own && !slices.Contains(p.Deps, own) {
			continue
		}
		sources := parsePackage(t, files, p)
		info := &types.Info{Uses: map[*ast.Ident]types.Object{}}
		runs, err := (&types.Config{Importer: compiled}).Check(p.ImportPath, files, sources, info)
		if err == nil && p.ImportPath != own {
			runs, err = compiled.Import(own)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range namesWritten(sources) {
			field, _, _ := types.LookupFieldOrMethod(runs.Scope().Lookup("Record").Type(), false, runs, name.Name)
			if _, isStatus := reflect.TypeFor[Status]().FieldByName(name.Name); !isStatus || info.Uses[name] != field {
				continue
			}
			if at := files.Position(name.Pos()); p.ImportPath == own && filepath.Base(at.Filename) == "lifecycle.go" {
				inApply++
			} else {
				t.Errorf("%s writes a run's %s; give Record.Apply an event instead", at, name.Name)
			}
		}
	}
	if want := reflect.TypeFor[Status]().NumField(); inApply != want {
		t.Errorf("found %d writes in lifecycle.go, want one for each of the %d fields", inApply, want)
	}
}

func listPackages(t *testing.T) map[string]listed {
	out, err := exec.Command("go", "list", "-deps", "-export", "-json=ImportPath,Dir,Export,GoFiles,Deps", "../../cmd/ferry").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string]listed{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		packages[p.ImportPath] = p
	}
	return packages
}

func parsePackage(t *testing.T, files *token.FileSet, p listed) (sources []*ast.File) {
	for _, name := range p.GoFiles {
		source, err := parser.ParseFile(files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		sources = append(sources, source)
	}
	return sources
}

// namesWritten lists the fields that are assigned to, set in a literal, or have their address taken.
func namesWritten(sources []*ast.File) (names []*ast.Ident) {
	add := func(targets ...ast.Expr) {
		for _, target := range targets {
			switch target := target.(type) {
			case *ast.SelectorExpr:
				names = append(names, target.Sel)
			case *ast.Ident:
				names = append(names, target)
			}
		}
	}
	for _, source := range sources {
		for node := range ast.Preorder(source) {
			switch node := node.(type) {
			case *ast.AssignStmt:
				add(node.Lhs...)
			case *ast.IncDecStmt:
				add(node.X)
			case *ast.KeyValueExpr:
				add(node.Key)
			case *ast.UnaryExpr:
				if node.Op == token.AND {
					add(node.X)
				}
			}
		}
	}
	return names
}
