package settings

import (
	"strconv"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/protocol"
)

var gpuOptions = []Option{{
	Name: "gpu", Usage: "give the sandbox `N` of the node's GPUs to itself, or all",
	Note: "The value 0 cancels a config's.",
	field: single[string]{
		at: func(v *Values) *string { return &v.Sandbox.GPU }, syntax: Quantity, expected: `a whole number, or "all"`,
		parse: parseGPUText, check: checkGPUs, normal: canonicalGPUs,
	},
}}

// ParseGPUs reads a value of --gpu. The empty one asks for none.
func ParseGPUs(text string) (protocol.GPUCount, error) {
	const most = 1024
	if text == "" {
		return 0, nil
	} else if strings.EqualFold(strings.TrimSpace(text), protocol.AllGPUs.String()) {
		return protocol.AllGPUs, nil
	}
	count, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || count < 0 || count > most {
		return 0, fault.New(fault.Usage, "%.40q is no number of GPUs", text).
			WithHint("give how many the command needs, such as 1, or all; ferry chooses which")
	}
	return protocol.GPUCount(count), nil
}

// parseGPUText refuses the empty text, which a script with an unset variable would give.
func parseGPUText(text string) (string, error) {
	if text == "" {
		return "", fault.New(fault.Usage, "the number of GPUs is missing").WithHint("give one, such as 1, or all")
	}
	return text, checkGPUs(text)
}

func checkGPUs(text string) error {
	_, err := ParseGPUs(text)
	return err
}

func canonicalGPUs(text string) string {
	if count, _ := ParseGPUs(text); count != 0 {
		return count.String()
	}
	return ""
}
