package toolchain

import (
	"path"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// ScriptsNamed returns the ids of the scripts among files that a shell command names. It runs at their top, which is place.
func ScriptsNamed(command string, files tree.Manifest, place string) (ids []string) {
	endings := []string{".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl"}
	for word := range strings.FieldsFuncSeq(command, func(r rune) bool { return strings.ContainsRune(" \t\r\n'\"`;&|()<>=", r) }) {
		name := path.Clean(strings.TrimPrefix(word, place+"/"))
		found := files.Find(name)
		if found.Mode == object.Executable || found.Mode.IsFile() && slices.Contains(endings, path.Ext(name)) {
			ids = append(ids, found.ID.String())
		}
	}
	return ids
}
