package main

import (
	"bytes"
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
	"slices"
	"strings"
)

// A library is a package whose types ferry prints, type-checked.
type library struct {
	*types.Package
	// comments has the doc comment of each type, field and constant, by the position of its name.
	comments map[token.Pos]string
}

// loadLibrary takes the package's folder, counted from the root.
func loadLibrary(dir string) (*library, error) {
	exports, err := goList(dir, "-deps", "-export", "-f", "{{.ImportPath}} {{.Export}}")
	if err != nil {
		return nil, err
	}
	exportOf := map[string]string{}
	for _, line := range exports {
		path, file, _ := strings.Cut(line, " ")
		exportOf[path] = file
	}
	names, err := goList(dir, "-f", `{{join .GoFiles "\n"}}`)
	if err != nil {
		return nil, err
	}
	lib := &library{comments: map[token.Pos]string{}}
	positions := token.NewFileSet()
	var files []*ast.File
	for _, name := range names {
		file, err := parser.ParseFile(positions, filepath.Join(root, dir, name), nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
		ast.Inspect(file, lib.noteComment)
	}
	open := func(path string) (io.ReadCloser, error) { return os.Open(exportOf[path]) }
	checker := types.Config{Importer: importer.ForCompiler(positions, "gc", open), IgnoreFuncBodies: true}
	lib.Package, err = checker.Check("ferry", positions, files, nil)
	return lib, err
}

// goList returns the lines that `go list` prints for the package in dir.
func goList(dir string, args ...string) ([]string, error) {
	list := exec.Command("go", append([]string{"list"}, args...)...)
	list.Dir = filepath.Join(root, dir)
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	return strings.Split(string(bytes.TrimSpace(out)), "\n"), nil
}

func (l *library) noteComment(node ast.Node) bool {
	note := func(names []*ast.Ident, above, beside *ast.CommentGroup) {
		for _, name := range names {
			l.comments[name.Pos()] = strings.Join(strings.Fields(above.Text()+beside.Text()), " ")
		}
	}
	switch n := node.(type) {
	case *ast.Field:
		note(n.Names, n.Doc, n.Comment)
	case *ast.GenDecl:
		if n.Tok == token.TYPE {
			note([]*ast.Ident{n.Specs[0].(*ast.TypeSpec).Name}, n.Doc, nil)
		}
	case *ast.ValueSpec:
		note(n.Names, n.Doc, n.Comment)
	}
	return true
}

// constantsOf returns the constants of a type, in the order of the source.
func (l *library) constantsOf(kind types.Type) (all []*types.Const) {
	for _, name := range l.Scope().Names() {
		if constant, ok := l.Scope().Lookup(name).(*types.Const); ok && constant.Type() == kind {
			all = append(all, constant)
		}
	}
	slices.SortFunc(all, func(a, b *types.Const) int { return int(a.Pos() - b.Pos()) })
	return all
}
