package compat

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
	"testing"
)

// A shape is what an encoding sees of a Go type: the path and the kind of each field.
// The name is only a label, since neither gob nor JSON minds what a type is called or where it lives.
type shape struct {
	name   string
	fields []string
}

// An encoding says how gob or JSON sees Go's types.
type encoding struct {
	// leaf returns the kind of a type that is encoded as one value, or "".
	leaf func(types.Type) string
	// fields returns the fields of a struct that are encoded.
	fields func(*types.Struct) []field
}

type field struct {
	name string
	of   types.Type
}

func (e encoding) shapeOf(name string, t types.Type) shape {
	fields := e.flatten("", t, nil)
	slices.Sort(fields)
	return shape{name, fields}
}

// flatten returns a line for each value within t. The types in outer are those that t lies in.
func (e encoding) flatten(path string, t types.Type, outer []types.Type) (fields []string) {
	t = pointee(t)
	line := func(kind string) []string { return []string{strings.TrimSpace(path + " " + kind)} }
	if kind := e.leaf(t); kind != "" {
		return line(kind)
	}
	if slices.Contains(outer, t) {
		return line("recursive")
	}
	outer = append(slices.Clip(outer), t)
	switch t := t.Underlying().(type) {
	case *types.Slice:
		return e.flatten(path+"[]", t.Elem(), outer)
	case *types.Array:
		return e.flatten(fmt.Sprintf("%s[%d]", path, t.Len()), t.Elem(), outer)
	case *types.Map:
		return slices.Concat(e.flatten(path+"{key}", t.Key(), outer), e.flatten(path+"{value}", t.Elem(), outer))
	case *types.Struct:
		for _, field := range e.fields(t) {
			fields = append(fields, e.flatten(path+"."+field.name, field.of, outer)...)
		}
		if path == "" {
			return fields
		}
		return append(fields, line("struct")...)
	default:
		return line("any")
	}
}

func (s shape) String() string { return s.name + "\n\t" + strings.Join(s.fields, "\n\t") + "\n" }

func parseShapes(text string) (shapes []shape) {
	for _, line := range lines(text) {
		if field, ok := strings.CutPrefix(line, "\t"); ok {
			last := &shapes[len(shapes)-1]
			last.fields = append(last.fields, field)
		} else {
			shapes = append(shapes, shape{name: line})
		}
	}
	return shapes
}

// wantShapes pins shapes, and wants each of the release's to have kept all its fields.
// Only those may go whose type and path begin with one of retired.
func wantShapes(t *testing.T, name string, today []shape, retired ...string) {
	t.Helper()
	var texts []string
	for _, s := range today {
		texts = append(texts, s.String())
	}
	slices.Sort(texts)
	wantGolden(t, name, strings.Join(slices.Compact(texts), ""))
	before := parseShapes(released(t, name))
	for _, old := range before {
		old.fields = slices.DeleteFunc(old.fields, func(field string) bool {
			return slices.ContainsFunc(retired, func(start string) bool { return strings.HasPrefix(old.name+field, start) })
		})
		if lost := lostFields(old, before, today); len(lost) > 0 {
			t.Errorf("the release's %s had these fields, which are renamed, retyped or gone:\n\t%s", old.name, strings.Join(lost, "\n\t"))
		}
	}
}

// lostFields returns the fields of old that the nearest of today's shapes lacks.
// While a type of old's name exists, the other types that were there before cannot stand in for it.
func lostFields(old shape, before, today []shape) []string {
	named := func(shapes []shape, name string) bool {
		return slices.ContainsFunc(shapes, func(s shape) bool { return s.name == name })
	}
	lost := old.fields
	for _, s := range today {
		if s.name != old.name && named(before, s.name) && named(today, old.name) {
			continue
		}
		if lacks := missing(old.fields, s.fields); len(lacks) < len(lost) {
			lost = lacks
		}
	}
	return lost
}

func TestALostFieldIsNoticed(t *testing.T) {
	old := shape{"Record", []string{".ID string", ".Size int64"}}
	other := shape{"Other", old.fields}
	for name, row := range map[string]struct {
		today []shape
		lost  []string
	}{
		"a field is added":           {[]shape{{"Record", []string{".ID string", ".More bool", ".Size int64"}}}, nil},
		"the type is renamed":        {[]shape{{"Run", old.fields}}, nil},
		"a field is renamed":         {[]shape{{"Record", []string{".ID string", ".Bytes int64"}}}, []string{".Size int64"}},
		"a field is retyped":         {[]shape{{"Record", []string{".ID int", ".Size int64"}}}, []string{".ID string"}},
		"another type has the field": {[]shape{{"Record", []string{".ID string"}}, other}, []string{".Size int64"}},
		"the type is gone":           {nil, old.fields},
	} {
		if got := lostFields(old, []shape{old, other}, row.today); !slices.Equal(got, row.lost) {
			t.Errorf("%s: lost %q, want %q", name, got, row.lost)
		}
	}
}
