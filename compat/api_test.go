package compat

import (
	"fmt"
	"go/types"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheGoAPI(t *testing.T) {
	packages := product(t)
	root := packages[slices.IndexFunc(packages, func(p sourcePackage) bool { return p.Path() == module })]
	// An internal type that has an alias goes by the alias, so that it may move.
	aliases := map[string]string{}
	var api []string
	for _, name := range root.Scope().Names() {
		object := root.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		api = append(api, describe(object)...)
		if alias, ok := object.(*types.TypeName); ok && alias.IsAlias() {
			aliases[types.Unalias(alias.Type()).String()] = name
		}
	}
	ownName := regexp.MustCompile(regexp.QuoteMeta(module) + `[\w/]*\.\w+`)
	for i, line := range api {
		api[i] = ownName.ReplaceAllStringFunc(line, func(name string) string {
			if alias, ok := aliases[name]; ok {
				return alias
			}
			return strings.TrimPrefix(name, module+".")
		})
	}
	wantLines(t, "api.txt", api)
}

// describe returns a line for an exported name, and one for each of its fields and methods.
func describe(object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", object.Name(), object.Type(), object.Val().ExactString())}
	case *types.Func:
		return []string{"func " + object.Name() + signature(object.Signature())}
	case *types.TypeName:
		return slices.Concat(describeType(object), describeMethods(object))
	default:
		return []string{fmt.Sprintf("var %s %s", object.Name(), object.Type())}
	}
}

func describeType(name *types.TypeName) []string {
	structure, ok := name.Type().Underlying().(*types.Struct)
	if !ok {
		return []string{fmt.Sprintf("type %s %s", name.Name(), typeText(name.Type().Underlying()))}
	}
	return append(describeFields(name.Name(), structure), "type "+name.Name()+" struct")
}

func describeFields(owner string, structure *types.Struct) (api []string) {
	for i := range structure.NumFields() {
		field := structure.Field(i)
		if !field.Exported() {
			if inner, ok := pointee(field.Type()).Underlying().(*types.Struct); ok && field.Embedded() {
				api = append(api, describeFields(owner, inner)...)
			}
			continue
		}
		line := fmt.Sprintf("type %s, field %s %s", owner, field.Name(), typeText(field.Type()))
		if field.Embedded() {
			line += ", embedded"
		}
		if tag := structure.Tag(i); tag != "" {
			line += " `" + tag + "`"
		}
		api = append(api, line)
	}
	return api
}

func describeMethods(name *types.TypeName) (api []string) {
	onValue := types.NewMethodSet(name.Type())
	for method := range types.NewMethodSet(types.NewPointer(name.Type())).Methods() {
		function := method.Obj().(*types.Func)
		if !function.Exported() {
			continue
		}
		receiver := name.Name()
		if onValue.Lookup(nil, function.Name()) == nil {
			receiver = "*" + receiver
		}
		api = append(api, fmt.Sprintf("type %s, method (%s) %s%s", name.Name(), receiver, function.Name(), signature(function.Signature())))
	}
	return api
}

func typeText(t types.Type) string {
	if function, ok := t.(*types.Signature); ok {
		return "func" + signature(function)
	}
	return t.String()
}

// signature leaves out the names of parameters, on which no caller depends.
func signature(s *types.Signature) string {
	list := func(tuple *types.Tuple) (texts []string) {
		for variable := range tuple.Variables() {
			texts = append(texts, typeText(variable.Type()))
		}
		return texts
	}
	parameters := list(s.Params())
	if last := len(parameters) - 1; s.Variadic() {
		parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
	}
	text := "(" + strings.Join(parameters, ", ") + ")"
	if s.Results().Len() > 0 {
		text += " (" + strings.Join(list(s.Results()), ", ") + ")"
	}
	return text
}
