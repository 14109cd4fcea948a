package compat

import (
	"cmp"
	"go/ast"
	"go/types"
	"reflect"
	"strings"
	"testing"
)

// Every struct that names a JSON key is pinned, be it a record, a tool's arguments or a file that ferry reads.
func TestTheJSONFields(t *testing.T) {
	var shapes []shape
	for _, p := range product(t) {
		names := map[ast.Expr]string{}
		for _, file := range p.files {
			for node := range ast.Preorder(file) {
				switch node := node.(type) {
				case *ast.TypeSpec:
					names[node.Type] = node.Name.Name
				case *ast.StructType:
					if structure := p.info.TypeOf(node).(*types.Struct); namesAKey(structure) {
						shapes = append(shapes, jsonEncoding.shapeOf(cmp.Or(names[node], "struct"), structure))
					}
				}
			}
		}
	}
	wantShapes(t, "json.txt", shapes)
}

func jsonKey(structure *types.Struct, field int) string {
	key, _, _ := strings.Cut(reflect.StructTag(structure.Tag(field)).Get("json"), ",")
	return key
}

func namesAKey(structure *types.Struct) bool {
	for i := range structure.NumFields() {
		if key := jsonKey(structure, i); key != "" && key != "-" {
			return true
		}
	}
	return false
}

var jsonEncoding = encoding{leaf: jsonLeaf, fields: jsonFields}

func jsonLeaf(t types.Type) string {
	basic, _ := t.Underlying().(*types.Basic)
	switch {
	case hasMethod(t, "MarshalText"):
		return "string"
	case types.Identical(t, types.NewSlice(types.Typ[types.Byte])):
		return "base64"
	case basic == nil:
		return ""
	case basic.Info()&types.IsNumeric != 0:
		return "number"
	default:
		return basic.Name()
	}
}

func jsonFields(structure *types.Struct) (fields []field) {
	for i := range structure.NumFields() {
		f, key := structure.Field(i), jsonKey(structure, i)
		if inner, ok := pointee(f.Type()).Underlying().(*types.Struct); ok && f.Embedded() && key == "" {
			fields = append(fields, jsonFields(inner)...)
		} else if f.Exported() && key != "-" {
			fields = append(fields, field{cmp.Or(key, f.Name()), f.Type()})
		}
	}
	return fields
}
