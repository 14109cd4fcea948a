package mask

// WithOwn returns known values that also have those which were ever masked in the file at path.
// A command can take away what a rule knows one by, such as a token's prefix.
func (k *Known) WithOwn(path string) *Known {
	if len(k.files[path]) == 0 {
		return k
	}
	more := &Known{everywhere: newTextSet(), rules: map[string]string{}}
	add := func(value, rule string) {
		more.everywhere.add(value)
		more.rules[value] = rule
	}
	for value, rule := range k.rules {
		add(value, rule)
	}
	for _, e := range k.files[path] {
		add(e.Value, e.Rule)
	}
	return more
}
