package config

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/ferry/ferry/internal/fault"
)

// AddNode appends a node to the user's file, and creates the file if need be.
// A relative Identity or SSHConfig is taken from the current folder.
func AddNode(node Node) error {
	lines, err := nodeLines(node)
	if err != nil {
		return err
	}
	return editNode(node.Name, func(doc *document, exists bool) ([]byte, error) {
		if exists {
			return nil, fault.New(fault.Usage, "%s: there is a node named %s already", doc.place([]string{"nodes", node.Name}), node.Name).
				WithHint("choose another name, or first run: ferry nodes rm %s", node.Name)
		}
		newline := "\n"
		if bytes.Contains(doc.text, []byte("\r\n")) {
			newline = "\r\n"
		}
		text := string(doc.text)
		if text != "" {
			text = strings.TrimSuffix(text, newline) + newline + newline
		}
		return []byte(text + strings.Join(lines, newline) + newline), nil
	})
}

// nodeLines returns a node's table, once it is known to read back.
func nodeLines(node Node) ([]string, error) {
	if err := checkNodeName(node.Name); err != nil {
		return nil, err
	}
	if _, _, _, err := ParseDestination(node.SSH); err != nil {
		return nil, err
	}
	lines := []string{"[" + dotted([]string{"nodes", node.Name}) + "]"}
	for _, field := range []struct {
		key, value string
		atHome     bool
	}{
		{"ssh", node.SSH, false}, {"identity", node.Identity, true}, {"ssh_config", node.SSHConfig, node.SSHConfig != noSSHConfig},
		{"dir", node.Dir, false}, {"path", node.Path, false},
	} {
		if field.value == "" {
			continue
		}
		if field.atHome && field.value[0] != '~' {
			var err error
			if field.value, err = filepath.Abs(field.value); err != nil {
				return nil, within(field.key, err)
			}
		}
		lines = append(lines, field.key+" = "+quote(field.value))
	}
	if len(node.Roles) > 0 {
		lines = append(lines, "roles = "+quoteList(node.Roles))
	}
	if node.MaxRuns != 0 {
		lines = append(lines, "max_runs = "+strconv.Itoa(node.MaxRuns))
	}
	doc, err := parseDocument("the new node", []byte(strings.Join(lines, "\n")))
	if err != nil {
		return nil, err
	}
	return lines, new(Config).applyUser(doc)
}

// RemoveNode takes a node's lines out of the user's file, even a node that
// Load refuses. Comments on lines of their own stay.
func RemoveNode(name string) error {
	return editNode(name, func(doc *document, exists bool) ([]byte, error) {
		if !exists {
			return nil, fault.New(fault.Usage, "%s has no node named %q", doc.path, name).
				WithHint("`ferry nodes` lists the nodes; one from the registry is removed there")
		}
		return doc.without([]string{"nodes", name}), nil
	})
}

// without returns the text less the statements under a key.
func (d *document) without(key []string) []byte {
	text := slices.Clone(d.text[:d.statements[0].lineStart])
	for i, s := range d.statements {
		end := len(d.text)
		if i+1 < len(d.statements) {
			end = d.statements[i+1].lineStart
		}
		lines := d.text[s.lineStart:end]
		if len(s.path) < len(key) || !slices.Equal(s.path[:len(key)], key) {
			text = append(text, lines...)
			continue
		}
		// Of the blank lines on both sides, one side's are enough.
		_, blankAfter, _ := bytes.Cut(lines[len(bytes.TrimRight(lines, " \t\r\n")):], []byte("\n"))
		if len(blankAfter) > 0 || end == len(d.text) {
			text = withoutBlankEnd(text)
			if len(text) > 0 {
				text = append(text, blankAfter...)
			}
		}
	}
	return text
}

func withoutBlankEnd(text []byte) []byte {
	last := len(bytes.TrimRight(text, " \t\r\n"))
	if last == 0 {
		return nil
	}
	return text[:last+bytes.IndexByte(text[last:], '\n')+1]
}

// editNode replaces the user's file by what edit makes of it, provided that
// the node has come or gone and no other value differs.
func editNode(name string, edit func(doc *document, exists bool) ([]byte, error)) error {
	path, err := UserFile()
	if err != nil {
		return err
	}
	unwritable := func(err error) error {
		return fault.New(fault.Usage, "cannot change %s: %w", path, err).WithHint("make it and its folder writable, or set FERRY_CONFIG")
	}
	target, unlock, err := lockForEdit(path)
	if err != nil {
		return unwritable(err)
	}
	defer unlock()

	before, err := readDocument(path)
	if err != nil {
		return err
	}
	rest, existed := apartFrom(before.values, name)
	text, err := edit(before, existed)
	if err != nil {
		return err
	}
	after, err := parseDocument(path, text)
	if err == nil {
		if restAfter, exists := apartFrom(after.values, name); exists != existed && reflect.DeepEqual(rest, restAfter) {
			if err := replaceFile(target, text); err != nil {
				return unwritable(err)
			}
			return nil
		}
	}
	return fault.New(fault.Usage, "%s writes its nodes in a form that ferry cannot edit; it is unchanged", path).
		WithHint("edit it by hand, or give each node a [nodes.NAME] table")
}

// apartFrom returns a file's values without one node, and whether that was there.
func apartFrom(values map[string]any, name string) (rest map[string]any, exists bool) {
	rest = map[string]any{}
	maps.Copy(rest, values)
	if nodes, ok := rest["nodes"].(map[string]any); ok {
		_, exists = nodes[name]
		nodes = maps.Clone(nodes)
		delete(nodes, name)
		rest["nodes"] = nodes
		if len(nodes) == 0 {
			delete(rest, "nodes")
		}
	}
	return rest, exists
}

// lockForEdit returns the file that path leads to, which may not exist yet, and
// makes other editors wait. It locks the folder, since the file gets replaced.
func lockForEdit(path string) (target string, unlock func(), err error) {
	if target, err = followLinks(path); err != nil {
		return "", nil, err
	}
	// A rename would get past a file's being read-only, and would replace /dev/null.
	if info, err := os.Stat(target); err == nil && (!info.Mode().IsRegular() || info.Mode()&0o200 == 0) {
		return "", nil, errors.New("it is read-only or not a regular file")
	}
	folder, err := os.Open(filepath.Dir(target))
	if err != nil {
		return "", nil, err
	}
	// Some network file systems cannot lock a folder. The edit is atomic even so.
	for syscall.Flock(int(folder.Fd()), syscall.LOCK_EX) == syscall.EINTR {
	}
	return target, func() { _ = folder.Close() }, nil
}

// followLinks resolves path even where its last link dangles, and creates the folder it leads into.
func followLinks(path string) (string, error) {
	const mostLinks = 40
	for range mostLinks {
		// Not filepath.Dir: cleaning "link/.." would change where it leads.
		folder, name := filepath.Split(path)
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return "", err
		}
		folder, err := filepath.EvalSymlinks(folder)
		if err != nil {
			return "", err
		}
		path = filepath.Join(folder, name)
		link, err := os.Readlink(path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EINVAL) {
			return path, nil
		}
		if err != nil {
			return "", err
		}
		path = link
		if !filepath.IsAbs(link) {
			path = folder + "/" + link
		}
	}
	return "", syscall.ELOOP
}
