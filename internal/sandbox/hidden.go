//go:build linux

package sandbox

import (
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/toolchain"
)

// complaints are how shells, loaders and runtimes say that a file is missing, in lower case.
var complaints = []string{"not found", "no such file", "cannot find", "can't open", "cannot open", "enoent", "bad interpreter"}

// codeExtensions mark the files that a program loads.
var codeExtensions = []string{".so", ".js", ".cjs", ".mjs", ".node", ".py", ".rb", ".pl", ".jar", ".sh"}

// Hidden reads the end of a failed command's output, and returns the programs
// that it missed because the built-in sandbox does not show them,
// each with the flag that would. The output is untrusted, so only code is ever
// named: no command can have ferry suggest lending a folder of keys.
func (s *Sandbox) Hidden(output string) (hidden []protocol.Note) {
	const mostWords, mostNotes = 300, 3
	var words []string
	for line := range strings.Lines(output) {
		if lower := strings.ToLower(line); slices.ContainsFunc(complaints, func(c string) bool { return strings.Contains(lower, c) }) {
			words = append(words, strings.FieldsFunc(line, func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(":'\"`‘’(),", c) })...)
		}
	}
	if s.lent == nil {
		return nil
	}
	for _, word := range words[max(len(words)-mostWords, 0):] {
		file, folder := s.lent.missed(word)
		note := protocol.Note{Path: file, Reason: "--tool " + toolchain.Quote(folder)}
		if folder != "" && len(hidden) < mostNotes && !slices.ContainsFunc(hidden, func(n protocol.Note) bool { return n.Reason == note.Reason }) {
			hidden = append(hidden, note)
		}
	}
	return append(hidden, s.lent.stuck(output)...)
}

// stuck names a dependency folder that the command could not remove or rename, since it is a mount.
func (l *lending) stuck(output string) []protocol.Note {
	for line := range strings.Lines(output) {
		if !strings.Contains(strings.ToLower(line), "resource busy") {
			continue
		}
		for _, m := range l.own {
			if m.inTree() && strings.Contains(line, filepath.Base(m.Target)) {
				return []protocol.Note{{Path: m.Source, Reason: protocol.NoLendFlag}}
			}
		}
	}
	return nil
}

// missed returns the node's file that word names, and what to lend for it, if it is code that is not shown.
func (l *lending) missed(word string) (file, folder string) {
	if file = word; !strings.Contains(word, "/") {
		var inside []string
		for _, entry := range l.path {
			inside = append(inside, entry.Real)
		}
		if toolchain.Find(word, inside) != "" {
			return "", ""
		}
		file = toolchain.Find(word, l.nodePath)
	}
	real, _ := follow(file)
	if real == "" || isFolder(real) || l.bars(real) || l.shows(real) && file == word ||
		!toolchain.IsProgram(real) && !slices.Contains(codeExtensions, filepath.Ext(real)) {
		return "", ""
	}
	folder = filepath.Dir(real)
	if file != word {
		folder, _ = follow(filepath.Dir(file))
	}
	// Shims need their manager, and a program in bin what lies beside bin. A dot
	// folder that merely has a bin is as likely to hold logins.
	parent, name := filepath.Dir(folder), filepath.Base(folder)
	if l.mayLend(parent) && (name == "shims" || slices.Contains([]string{"bin", "lib", "libexec"}, name) && filepath.Base(parent)[0] != '.') {
		folder = parent
	}
	if !l.mayLend(folder) || holdsAny(folder, l.hidden) {
		folder = real
	}
	return file, folder
}
