package recipe

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/object"
	"github.com/ferry/ferry/internal/tree"
)

// A pattern names files of a context, with a glob for each part of their path. The empty pattern names all.
type pattern []string

type patterns []pattern

// parsePattern stops at the first part that only the engine can read, and so may name too many files but never too few.
func parsePattern(source string) (p pattern) {
	for part := range strings.SplitSeq(path.Clean("/" + source)[1:], "/") {
		_, err := path.Match(part, "")
		if err != nil || part == "" || strings.ContainsAny(part, "$\\\"'`") || strings.Contains(part, "**") {
			break
		}
		p = append(p, part)
	}
	return p
}

// compare reports whether a path and the pattern agree as far as both go, and whether the path is the longer one.
func (p pattern) compare(name string) (agrees, isBelow bool) {
	rest := strings.TrimSuffix(name, "/")
	for _, glob := range p {
		if rest == "" {
			break
		}
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		if isMatched, _ := path.Match(glob, part); !isMatched && glob != part {
			return false, false
		}
	}
	return true, rest != ""
}

// cover reports whether a pattern names the path, a folder above it, or something below it.
func (all patterns) cover(name string) bool {
	return slices.ContainsFunc(all, func(p pattern) bool {
		agrees, _ := p.compare(name)
		return agrees
	})
}

// followingLinks names the whole context if a pattern leads through a symlink, since an engine copies the target then.
func (all patterns) followingLinks(context tree.Manifest, folder string) patterns {
	for i := range context {
		leadsThrough := func(p pattern) bool {
			agrees, isBelow := p.compare(strings.TrimPrefix(context[i].Path, folder))
			return agrees && !isBelow
		}
		if context[i].Mode == object.Symlink && slices.ContainsFunc(all, leadsThrough) {
			return patterns{nil}
		}
	}
	return all
}

// An instruction is one step of a Dockerfile, in words.
type instruction struct {
	// verb is in upper case.
	verb        string
	flags, args []string
	// isLater says that it is carried out by a stage that starts from this one.
	isLater bool
}

func parseInstruction(text string) (step instruction) {
	words := strings.Fields(text)
	if len(words) > 1 && strings.EqualFold(words[0], "ONBUILD") {
		step.isLater = true
		words = words[1:]
	}
	count := 1
	for count < len(words) && strings.HasPrefix(words[count], "--") {
		count++
	}
	step.verb = strings.ToUpper(words[0])
	step.flags = words[1:count]
	step.args = words[count:]
	return step
}

// from names the stage or image that a COPY takes its files from, or is "".
func (step instruction) from() string {
	for _, flag := range step.flags {
		if name, ok := strings.CutPrefix(flag, "--from="); ok {
			return name
		}
	}
	return ""
}

// sourcesOf returns the patterns of all that a Dockerfile takes from its context, and of the part that a RUN can see.
func sourcesOf(dockerfile string) (copied, run patterns) {
	runsLater := false
	for _, text := range instructionsOf(dockerfile) {
		switch step := parseInstruction(text); step.verb {
		case "COPY", "ADD":
			if step.from() == "" {
				copied = append(copied, copySources(step.args)...)
			}
		case "RUN":
			copied = append(copied, mountSources(step.flags)...)
			run = slices.Clone(copied)
			runsLater = runsLater || step.isLater
		}
	}
	if runsLater {
		return copied, copied
	}
	return copied, run
}

// instructionsOf joins continued lines, and leaves out comments and empty lines. The lines of a heredoc count as instructions.
func instructionsOf(dockerfile string) (instructions []string) {
	escape, pending := `\`, ""
	for line := range strings.Lines(strings.TrimPrefix(dockerfile, "\uFEFF")) {
		trimmed := strings.TrimSpace(line)
		if len(instructions) == 0 && strings.EqualFold(strings.Join(strings.Fields(line), ""), "#escape=`") {
			escape = "`"
		}
		if trimmed == "" || trimmed[0] == '#' {
			continue
		}
		start, goesOn := strings.CutSuffix(strings.TrimRight(line, " \t\r\n"), escape)
		pending += start
		if !goesOn {
			instructions = append(instructions, pending)
			pending = ""
		}
	}
	if strings.TrimSpace(pending) != "" {
		instructions = append(instructions, pending)
	}
	return instructions
}

// copySources takes the arguments of COPY or ADD, of which the last is the destination.
func copySources(words []string) (found patterns) {
	var list []string
	if json.Unmarshal([]byte(strings.Join(words, " ")), &list) == nil {
		words = list
	}
	for _, source := range words[:max(len(words)-1, 0)] {
		if !strings.Contains(source, "://") && !strings.HasPrefix(source, "git@") && !strings.HasPrefix(source, "<<") {
			found = append(found, parsePattern(source))
		}
	}
	return found
}

// mountSources takes the flags of RUN.
func mountSources(flags []string) (found patterns) {
	for _, flag := range flags {
		options, isMount := strings.CutPrefix(flag, "--mount=")
		mount := map[string]string{"type": "bind"}
		for option := range strings.SplitSeq(strings.Trim(options, `"'`), ",") {
			name, value, _ := strings.Cut(option, "=")
			mount[strings.ToLower(name)] = value
		}
		if isMount && mount["type"] == "bind" && mount["from"] == "" {
			found = append(found, parsePattern(mount["source"]+mount["src"]))
		}
	}
	return found
}
