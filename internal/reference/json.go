package main

import (
	"cmp"
	"fmt"
	"go/types"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

const jsonIntroduction = `# JSON

This page lists every field of the JSON that ferry prints. The objects have the names of the Go library's types. A later
version may add fields, so ignore the ones that you do not know.

- A list is empty, not ´null´, when it has no entries, unless its field is marked as optional. An optional field is left
  out when it is empty.
- Times are text in the form of RFC 3339.
- Paths are relative to the checkout, but absolute in a source or a synced folder. The path of a folder ends in ´/´.
- JSON cannot hold bytes that are not UTF-8, so such bytes in a path become U+FFFD.
- A verb that fails prints no JSON, except for ´exec´, ´cp´, ´ps´, ´kill´ and the verbs of ´ferry session´, which print
  ´{"error": Error}´.
- Each verb of ´ferry session´ prints one line of JSON, except for ´ls´, ´ps´ and ´up´.`

// outputs says what each command prints. The objects that it links to are listed on the page, with all that they contain.
var outputs = [][2]string{
	{"´run --report FILE´, ´wait --report FILE´, ´attach --report FILE´", "A [Result], in the file. With ´-n´, a list of them."},
	{"´show --json´", "A [Result]."},
	{"´ls --json´", "A list of [Result]."},
	{"´plan --json´", "A [Plan]."},
	{"´traffic --json´", "A list of [Exchange]."},
	{"´port --json´", "A list of [Port]."},
	{"´notify_command´, in the config", "It is given a [Notification] on its standard input, as one line."},
	{"´nodes --json´", "A list of [Node]."},
	{"´doctor --json´", "A list of [Check]."},
	{"´gc --json´", "A list of [Freed]."},
	{"´version --json´", "An object with ´version´, ´system´ and ´state_format´."},
	{"´session up --json´", "Lines of progress with ´phase´, ´done´, ´total´ or ´notice´, then a [Session] whose ´phase´ is ´ready´. " +
		"The phases before that are ´preparing´, ´sending´ and ´started´."},
	{"´session ls --json´, ´session fork --json´", "A list of [Session]."},
	{"´exec --json´, ´session exec --json´, ´session logs --json´", "An [Exit] that also has ´stdout´, ´stderr´ and ´truncated´. " +
		"Output past 16 MiB is cut off, and ´truncated´ is then true. " +
		"Output that is not UTF-8 also comes as ´stdout_base64´ or ´stderr_base64´."},
	{"´ps --json´, ´session ps --json´", "A list of [Job]."},
	{"´kill --json´, ´session kill --json´", "The [Job] that got the signal, as it was before."},
	{"´session pull --json´", "A [Result], with an empty ´id´ if nothing was new."},
	{"´session push --json´", "A [Pushed] that also has an ´error´, which is an [Error] or ´null´."},
	{"´cp --json´, ´session cp --json´", "An object with ´source´, ´dest´, and two lists of [Note]: " +
		"´skipped´ has what the copy of a folder lacks, and ´masked´ the files that were copied with placeholders. " +
		"A copy to ´-´ has ´content_base64´ in the place of ´dest´."},
	{"´session port --json´", "An object with ´name´ and ´address´, once the port is open."},
	{"´session down --json´", "An object with ´name´, ´run´ and ´error´. ´run´ is a [Result], or ´null´ if the session was not up. " +
		"For several names or ´--all´, a list of such objects."},
}

// A jsonPage lists each type that something before it has linked to.
type jsonPage struct {
	*page
	// libraries are searched in order for a type's name. library is that of the type which is being described.
	libraries []*library
	library   *library
	linked    []string
}

func writeJSON(p *page) error {
	j := &jsonPage{page: p}
	for _, dir := range []string{".", "internal/alert"} {
		lib, err := loadLibrary(dir)
		if err != nil {
			return err
		}
		j.libraries = append(j.libraries, lib)
	}
	p.paragraph(backquoted(jsonIntroduction))
	p.paragraph("## What each command prints")
	p.table("Command", "Prints")
	typeName := regexp.MustCompile(`\[\w+\]`)
	for _, output := range outputs {
		prints := typeName.ReplaceAllStringFunc(output[1], func(name string) string { return j.link(strings.Trim(name, "[]")) })
		p.row(backquoted(output[0]), backquoted(prints))
	}
	for i := 0; i < len(j.linked); i++ {
		if err := j.section(j.linked[i]); err != nil {
			return err
		}
	}
	return nil
}

func (j *jsonPage) link(name string) string {
	if !slices.Contains(j.linked, name) {
		j.linked = append(j.linked, name)
	}
	return fmt.Sprintf("[%s](#%s)", name, strings.ToLower(name))
}

// section describes a struct by its fields, and any other type by its constants.
func (j *jsonPage) section(name string) error {
	at := slices.IndexFunc(j.libraries, func(lib *library) bool { return lib.Scope().Lookup(name) != nil })
	if at < 0 {
		return fmt.Errorf("the library has no type %s", name)
	}
	j.library = j.libraries[at]
	named := j.library.Scope().Lookup(name)
	j.paragraph("## " + name)
	object, isStruct := named.Type().Underlying().(*types.Struct)
	if !isStruct {
		return j.constants(named.Type())
	}
	j.table("Field", "Type", "Meaning")
	keys := jsonKeys(object)
	for i := range object.NumFields() {
		field := object.Field(i)
		if keys[field.Name()] == "" {
			continue
		}
		predicate, found := strings.CutPrefix(j.library.comments[field.Pos()], field.Name()+" ")
		if !found {
			return fmt.Errorf("%s.%s needs a doc comment that starts with its name", name, field.Name())
		}
		kind := j.describe(field.Type())
		if strings.Contains(object.Tag(i), ",omit") {
			kind = strings.TrimSuffix(kind, " or null") + ", optional"
		}
		j.row(code(keys[field.Name()]), kind, "It "+inJSONTerms(predicate, keys))
	}
	return nil
}

// jsonKeys returns the key of each field that JSON has, by the field's name.
func jsonKeys(object *types.Struct) map[string]string {
	keys := map[string]string{}
	for i := range object.NumFields() {
		field := object.Field(i)
		key, _, _ := strings.Cut(reflect.StructTag(object.Tag(i)).Get("json"), ",")
		if field.Exported() && key != "-" {
			keys[field.Name()] = cmp.Or(key, field.Name())
		}
	}
	return keys
}

func (j *jsonPage) constants(kind types.Type) error {
	j.table("Value", "Meaning")
	for _, constant := range j.library.constantsOf(kind) {
		comment := j.library.comments[constant.Pos()]
		if comment == "" {
			return fmt.Errorf("%s needs a comment", constant.Name())
		}
		j.row(code(constant.Val().ExactString()), sentence(inJSONTerms(comment, nil)))
	}
	return nil
}

// describe says in words which JSON a Go type becomes.
func (j *jsonPage) describe(kind types.Type) string {
	if named, ok := kind.(*types.Named); ok && named.Obj().Pkg() == j.library.Package {
		return j.link(named.Obj().Name())
	}
	if kind.String() == "time.Time" {
		return "time"
	}
	switch t := kind.Underlying().(type) {
	case *types.Pointer:
		return j.describe(t.Elem()) + " or null"
	case *types.Slice:
		return "list of " + j.describe(t.Elem())
	case *types.Map:
		return "object of " + j.describe(t.Elem())
	case *types.Basic:
		if t.Info()&types.IsNumeric != 0 {
			return "number"
		}
		if t.Info()&types.IsBoolean != 0 {
			return "boolean"
		}
	}
	return "text"
}

// goTerm matches what a doc comment says in Go's terms: a link, a name, nil, a flag, or a quoted value.
var goTerm = regexp.MustCompile("`[^`]*`" + `|\[[A-Z][\w.]+\]|\b[A-Z]\w*|\bnil\b|--[a-z-]+|"[^"]*"`)

// inJSONTerms rewrites a doc comment for readers of the JSON. keys has the key of each field that the comment may name.
func inJSONTerms(comment string, keys map[string]string) string {
	return goTerm.ReplaceAllStringFunc(comment, func(term string) string {
		switch {
		case keys[term] != "":
			return code(keys[term])
		case term == "nil":
			return code("null")
		case term[0] == '[' || term[0] == '-' || term[0] == '"':
			return code(strings.Trim(term, "[]"))
		}
		return term
	})
}
