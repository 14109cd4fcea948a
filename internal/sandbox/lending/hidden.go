//go:build linux

package lending

import (
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox/sys"
	"github.com/ferry/ferry/internal/toolchain"
)

// complaints are how shells, loaders and runtimes say that a file is missing, in lower case.
var complaints = []string{"not found", "no such file", "cannot find", "can't open", "cannot open", "enoent", "bad interpreter"}

// codeExtensions mark the files that a program loads.
var codeExtensions = []string{".so", ".js", ".cjs", ".mjs", ".node", ".py", ".rb", ".pl", ".jar", ".sh"}

// Hidden reads the end of a failed command's output. It returns the programs that the command missed
// because the sandbox does not show them, each with the flag that would. The output is untrusted,
// so only code is ever named: no command can have ferry suggest lending a folder of keys.
func (p *Plan) Hidden(output string) (hidden []protocol.Note) {
	const mostWords, mostNotes = 300, 3
	words := wordsOfComplaints(output)
	for _, word := range words[max(len(words)-mostWords, 0):] {
		file, folder := p.missedProgram(word)
		flag := "--tool " + toolchain.Quote(folder)
		isNew := !slices.ContainsFunc(hidden, func(n protocol.Note) bool { return n.Reason == flag })
		if folder != "" && isNew && len(hidden) < mostNotes {
			hidden = append(hidden, protocol.Note{Path: file, Reason: flag, Kind: protocol.ToolHidden})
		}
	}
	return append(hidden, p.busyFolders(output)...)
}

// wordsOfComplaints returns the words of those lines in output that say that a file is missing.
func wordsOfComplaints(output string) (words []string) {
	isSeparator := func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(":'\"`‘’(),", c) }
	for line := range strings.Lines(output) {
		lower := strings.ToLower(line)
		if slices.ContainsFunc(complaints, func(c string) bool { return strings.Contains(lower, c) }) {
			words = append(words, strings.FieldsFunc(line, isSeparator)...)
		}
	}
	return words
}

// busyFolders names a dependency folder that the command could not remove or rename, since it is a mount.
func (p *Plan) busyFolders(output string) []protocol.Note {
	for line := range strings.Lines(output) {
		if !strings.Contains(strings.ToLower(line), "resource busy") {
			continue
		}
		for _, m := range p.extra {
			if m.IsDependency() && strings.Contains(line, filepath.Base(m.Target)) {
				return []protocol.Note{{Path: m.Source, Reason: protocol.NoLendFlag, Kind: protocol.FolderLent}}
			}
		}
	}
	return nil
}

// missedProgram returns the node's file that word names, and what to lend for it, if it is code that is not shown.
func (p *Plan) missedProgram(word string) (file, folder string) {
	file = word
	if !strings.Contains(word, "/") {
		var inside []string
		for _, entry := range p.path {
			inside = append(inside, entry.Real)
		}
		if toolchain.Find(word, inside) != "" {
			return "", ""
		}
		file = toolchain.Find(word, p.nodePath)
	}
	real, _ := sys.Follow(file)
	if real == "" || paths.IsFolder(real) || p.bars(real) || p.shows(real) && file == word ||
		!toolchain.IsProgram(real) && !slices.Contains(codeExtensions, filepath.Ext(real)) {
		return "", ""
	}
	folder = filepath.Dir(real)
	if file != word {
		folder, _ = sys.Follow(filepath.Dir(file))
	}
	// Shims need the manager around them, and a program in bin needs what lies beside bin.
	// The latter does not go for a folder whose name starts with a dot, since that may well hold logins.
	parent := filepath.Dir(folder)
	name := filepath.Base(folder)
	isInstallation := slices.Contains([]string{"bin", "lib", "libexec"}, name) && filepath.Base(parent)[0] != '.'
	if p.mayLend(parent) && (name == "shims" || isInstallation) {
		folder = parent
	}
	if !p.mayLend(folder) || sys.HoldsAny(folder, p.hidden) {
		folder = real
	}
	return file, folder
}
