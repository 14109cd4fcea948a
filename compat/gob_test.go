package compat

import (
	"go/ast"
	"go/types"
	"testing"
)

// Gob drops a field that it does not know in silence, so what is stored or sent may only gain fields.
func TestTheStoredAndSentFields(t *testing.T) {
	var shapes []shape
	for _, value := range gobValues(product(t)) {
		shapes = append(shapes, gobEncoding.shapeOf(types.TypeString(value, func(*types.Package) string { return "" }), value))
	}
	wantShapes(t, "gob.txt", shapes, retiredCaches...)
}

// retiredCaches held what a search for secrets had found. Today's caches have other
// fields and keys, so the first trip after an upgrade searches again.
var retiredCaches = []string{
	"memo.Excused", "memo.Secrets", "memo.Staged[].Refused",
	"searched.Commits", "searched.Found", "searched.Unread[].Rule",
}

var gobEncoding = encoding{
	leaf: func(t types.Type) string {
		if hasMethod(t, "GobEncode") || hasMethod(t, "MarshalBinary") {
			return "self-encoded"
		}
		if basic, ok := t.Underlying().(*types.Basic); ok {
			return types.Typ[basic.Kind()].Name()
		}
		return ""
	},
	// To gob an embedded struct is a field like any other, named after its type.
	fields: func(structure *types.Struct) (fields []field) {
		for f := range structure.Fields() {
			switch f.Type().Underlying().(type) {
			case *types.Chan, *types.Signature:
			default:
				if f.Exported() {
					fields = append(fields, field{f.Name(), f.Type()})
				}
			}
		}
		return fields
	},
}

// gobValues finds every type that reaches gob. A function that hands gob a value
// of its caller's choice, as state.Save does, counts as gob itself.
func gobValues(packages []sourcePackage) (values []types.Type) {
	codecs := map[string]bool{"(*encoding/gob.Encoder).Encode": true, "(*encoding/gob.Decoder).Decode": true}
	for known := 0; known < len(codecs); {
		known = len(codecs)
		values = nil
		for _, p := range packages {
			for _, file := range p.files {
				for _, declaration := range file.Decls {
					for _, value := range p.valuesPassedTo(codecs, declaration) {
						if function, ok := declaration.(*ast.FuncDecl); ok && types.IsInterface(value) {
							codecs[p.info.Defs[function.Name].(*types.Func).FullName()] = true
						} else {
							values = append(values, value)
						}
					}
				}
			}
		}
	}
	return values
}

// valuesPassedTo returns the types that the code in declaration gives to codecs, as a type argument or as an `any`.
func (p sourcePackage) valuesPassedTo(codecs map[string]bool, declaration ast.Decl) (values []types.Type) {
	isCodec := func(name *ast.Ident) bool {
		function, ok := p.info.Uses[name].(*types.Func)
		return ok && codecs[function.Origin().FullName()]
	}
	for node := range ast.Preorder(declaration) {
		switch node := node.(type) {
		case *ast.Ident:
			if instance, ok := p.info.Instances[node]; ok && isCodec(node) {
				values = append(values, pointee(instance.TypeArgs.At(0)))
			}
		case *ast.CallExpr:
			name, _ := node.Fun.(*ast.Ident)
			if selector, ok := node.Fun.(*ast.SelectorExpr); ok {
				name = selector.Sel
			}
			if !isCodec(name) {
				continue
			}
			parameters := p.info.Uses[name].(*types.Func).Signature().Params()
			for i := range parameters.Len() {
				if empty, ok := types.Unalias(parameters.At(i).Type()).(*types.Interface); ok && empty.Empty() {
					values = append(values, pointee(p.info.TypeOf(node.Args[i])))
				}
			}
		}
	}
	return values
}
