package object

import (
	"bytes"
	"strconv"
	"strings"
)

// Links returns the objects that an object names: a commit's tree and parents,
// a tag's target, a tree's entries. Submodule commits belong to another
// repository and are left out.
func Links(kind Kind, content []byte, hash Hash) ([]ID, error) {
	switch kind {
	case Tree:
		return treeLinks(content, hash)
	case Commit:
		return headerLinks(content, hash, "tree ", "parent ")
	case Tag:
		return headerLinks(content, hash, "object ", "object ")
	}
	return nil, nil
}

func treeLinks(content []byte, hash Hash) (links []ID, err error) {
	if err := TreeEntries(content, hash, func(_ []byte, id ID) { links = append(links, id) }); err != nil {
		return nil, err
	}
	return links, nil
}

// TreeEntries visits the files and folders in a tree object.
func TreeEntries(content []byte, hash Hash, visit func(name []byte, id ID)) error {
	return TreeLinks(content, hash, func(_ Mode, name []byte, id ID) { visit(name, id) })
}

// TreeLinks is TreeEntries that also passes each entry's mode.
func TreeLinks(content []byte, hash Hash, visit func(mode Mode, name []byte, id ID)) error {
	for len(content) > 0 {
		header, rest, _ := bytes.Cut(content, []byte{0})
		digits, name, _ := bytes.Cut(header, []byte{' '})
		mode, err := strconv.ParseUint(string(digits), 8, 32)
		if err != nil || len(name) == 0 || len(rest) < hash.Size() {
			return corrupt("a malformed tree")
		}
		if Mode(mode) != Gitlink {
			visit(Mode(mode), name, NewID(rest[:hash.Size()]))
		}
		content = rest[hash.Size():]
	}
	return nil
}

// headerLinks reads one line that starts with first, then all that start with more.
func headerLinks(content []byte, hash Hash, first, more string) ([]ID, error) {
	var links []ID
	prefix := first
	for line := range bytes.Lines(content) {
		hex, ok := strings.CutPrefix(strings.TrimSuffix(string(line), "\n"), prefix)
		if !ok {
			break
		}
		id, err := ParseID(hex)
		if err != nil || id.hash != hash {
			return nil, corrupt("a malformed %sline", prefix)
		}
		links = append(links, id)
		prefix = more
	}
	if links == nil {
		return nil, corrupt("no %sline", first)
	}
	return links, nil
}
