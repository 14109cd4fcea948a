package settings

import "github.com/ferry/ferry/internal/agent"

// Agent holds the options that name the agent and its keys.
type Agent struct {
	Profile string
	Keys    []string
}

var agentOptions = []Option{
	{
		Name: "agent", Usage: "use the profile `NAME`, such as codex or claude, or none (default: the command's name)",
		Note:          "In a config, it names the profile for commands that have none of their own.",
		InPlaceValues: []string{agent.None},
		field:         text(func(v *Values) *string { return &v.Agent.Profile }),
	},
	{
		Name: "key", Usage: "keep a variable's value outside, and put it in requests to one host: `VAR@HOST`",
		field: texts{at: func(v *Values) *[]string { return &v.Agent.Keys }, checkKey: checkGrant},
	},
}

func checkGrant(text string) error {
	_, err := agent.ParseGrant(text)
	return err
}
