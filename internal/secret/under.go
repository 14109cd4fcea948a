package secret

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// Under returns rules for a tree that is not a project but a folder of the user's, such as ~/.codex. dirs are the
// folder's absolute path as typed and with its symlinks resolved. The built-in rules then match each path with
// each of dirs in front of it. Callers still give paths from the tree's root, and the user's globs match from
// there too.
func (r *Rules) Under(dirs ...string) *Rules {
	under := *r
	under.places = slices.Clone(r.places)
	for _, dir := range dirs {
		under.places = append(under.places, strings.TrimPrefix(strings.TrimSuffix(dir, "/")+"/", "/"))
	}
	slices.Sort(under.places)
	under.places = slices.Compact(under.places)
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q", r.fingerprint, under.places))
	under.fingerprint = hex.EncodeToString(sum[:])
	return &under
}

func (r *Rules) nameRule(path string) *nameRule {
	for _, place := range r.places {
		if rule := r.names.find(place + path); rule != nil {
			return rule
		}
	}
	return r.names.find(path)
}
