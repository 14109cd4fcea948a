package config

import (
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
)

// unknownKey names the nearest of the keys that may stand there, or the table
// in which the key belongs.
func (d *document) unknownKey(path []string, keys []key) error {
	name := strings.ToLower(path[len(path)-1])
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	nearest := slices.MinFunc(names, func(a, b string) int { return editDistance(name, a) - editDistance(name, b) })
	if place := placeOf(name, d); place != "" && nearest != name {
		return fault.New(fault.Usage, "%s: unknown key %s; it belongs %s", d.place(path), dotted(path), place).
			WithHint("move it there; a key is part of the last [table] above it")
	}
	return fault.New(fault.Usage, "%s: unknown key %s; the nearest known key is %s", d.place(path), dotted(path), nearest).
		WithHint("the keys here are %s", strings.Join(names, ", "))
}

// placeOf says where in the user's file a setting of this name may stand, or "".
func placeOf(name string, d *document) string {
	for _, top := range new(Config).userKeys(d, new(layer)) {
		switch {
		case top.name == name && top.set != nil:
			return "at the top of your own config, above every [table]"
		case !slices.ContainsFunc(top.keys, func(k key) bool { return k.name == name }):
		case top.named != nil:
			return "under [" + top.name + ".NAME]"
		default:
			return "under [" + top.name + "]"
		}
	}
	return ""
}

// editDistance counts the bytes to insert, delete or replace between a and b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			above := row[j+1]
			row[j+1] = min(diagonal, row[j]+1, above+1)
			diagonal = above
		}
	}
	return row[len(b)]
}
