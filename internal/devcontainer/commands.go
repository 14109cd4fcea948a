package devcontainer

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/toolchain"
)

// A command is written as a script, as a list of arguments, or as an object with several of those.
// Each entry here is one of them as a list of arguments, of which the first is empty for a script.
type command [][]string

func (c *command) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		var several map[string]command
		err := json.Unmarshal(data, &several)
		for _, name := range slices.Sorted(maps.Keys(several)) {
			*c = append(*c, several[name]...)
		}
		return err
	}
	var args oneOrMany[string]
	if err := json.Unmarshal(data, &args); err != nil || strings.TrimSpace(strings.Join(args, "")) == "" {
		return err
	}
	if data[0] == '"' {
		args = slices.Insert(args, 0, "")
	}
	*c = command{args}
	return nil
}

// takeCommands joins the commands to one script, in which each has a shell of its own and a failure ends all.
func (r *reader) takeCommands(commands ...command) {
	all := slices.Concat(commands...)
	var steps []string
	for _, args := range all {
		var words []string
		for _, arg := range args {
			words = append(words, shellWord(r.expand(arg)))
		}
		step := strings.Join(words, " ")
		if isScript := args[0] == "" && len(args) == 2; isScript && len(all) == 1 && !strings.Contains(args[1], engine.ImageVariable) {
			step = r.expand(args[1])
		} else if isScript {
			step = "sh -c " + words[1]
		}
		if !r.isSecret("a create command", step) {
			steps = append(steps, step)
		}
	}
	r.Setup = strings.Join(steps, " && ")
}

// shellWord quotes text, and leaves it to the shell to fill in the container's variables.
func shellWord(text string) (word string) {
	if text == "" {
		return toolchain.Quote(text)
	}
	inQuotes := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	quoted := 0
	quoteUpTo := func(end int) {
		if end > quoted {
			word += toolchain.Quote(text[quoted:end])
		}
	}
	for _, place := range reference().FindAllStringIndex(text, -1) {
		parts := reference().FindStringSubmatch(text[place[0]:place[1]])
		if parts[1] != "containerEnv" {
			continue
		}
		quoteUpTo(place[0])
		quoted = place[1]
		word += `"${` + parts[2]
		if parts[3] != "" {
			word += "-" + inQuotes.Replace(parts[3])
		}
		word += `}"`
	}
	quoteUpTo(len(text))
	return word
}
