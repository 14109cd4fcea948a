package recipe

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/protocol"
)

// basesOf names the images that a build starts or copies from. A name that it misreads is only one that the engine lacks.
func basesOf(build protocol.Build) (bases []string) {
	values := map[string]string{}
	stages := []string{"scratch", ""}
	add := func(written string) {
		name := os.Expand(strings.Trim(written, `"'`), func(reference string) string {
			variable, otherwise, _ := strings.Cut(reference, ":-")
			return cmp.Or(values[variable], otherwise)
		})
		isStage := slices.Contains(stages, strings.ToLower(name)) || strings.Trim(name, "0123456789") == ""
		if !isStage && !slices.Contains(bases, name) {
			bases = append(bases, name)
		}
	}
	add(build.Base)
	hasBegun := false
	for _, text := range instructionsOf(string(build.Dockerfile)) {
		switch step := parseInstruction(text); {
		case step.verb == "ARG" && !hasBegun:
			for _, assignment := range slices.Concat(step.args, build.Args) {
				name, value, _ := strings.Cut(assignment, "=")
				values[name] = strings.Trim(value, `"'`)
			}
		case step.verb == "FROM" && len(step.args) > 0:
			hasBegun = true
			add(step.args[0])
			if len(step.args) == 3 {
				stages = append(stages, strings.ToLower(step.args[2]))
			}
		case step.verb == "COPY":
			add(step.from())
		}
	}
	return bases
}
