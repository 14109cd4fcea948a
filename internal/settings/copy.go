package settings

import "reflect"

// Copy converts between structs that hold the same options, such as ferry.Options and Values, by the names of their fields.
// A field that only one side has is left alone, and an unset switch becomes a plain false.
// Lists of plain values are shared, not copied.
func Copy[To, From any](from From) To {
	var to To
	copyValue(reflect.ValueOf(&to).Elem(), reflect.ValueOf(from))
	return to
}

func copyValue(to, from reflect.Value) {
	switch {
	case from.Type() == to.Type():
		to.Set(from)
	case to.Kind() == reflect.Struct:
		for i := range to.NumField() {
			if same := from.FieldByName(to.Type().Field(i).Name); same.IsValid() {
				copyValue(to.Field(i), same)
			}
		}
	case to.Kind() == reflect.Bool:
		to.SetBool(!from.IsNil() && from.Elem().Bool())
	case !from.IsNil():
		to.Set(reflect.MakeSlice(to.Type(), from.Len(), from.Len()))
		for i := range from.Len() {
			copyValue(to.Index(i), from.Index(i))
		}
	}
}
