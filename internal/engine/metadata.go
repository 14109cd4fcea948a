package engine

import (
	"encoding/json"
	"slices"
	"strings"
)

// metadataLabel has the settings that an image and its features add to a devcontainer.json, as one object or a list of them.
const metadataLabel = "devcontainer.metadata"

// askedIn names the keys in that label which would make a difference to a command. The users count only if no other is chosen.
func askedIn(label string, hasUser bool) (asked []string) {
	var entries []map[string]json.RawMessage
	if strings.HasPrefix(strings.TrimSpace(label), "{") {
		label = "[" + label + "]"
	}
	_ = json.Unmarshal([]byte(label), &entries) // most images have none
	keys := []string{
		"containerEnv", "remoteEnv", "onCreateCommand", "updateContentCommand", "postCreateCommand", "postStartCommand",
		"postAttachCommand", "entrypoint", "forwardPorts", "mounts", "privileged", "capAdd", "securityOpt",
	}
	if !hasUser {
		keys = slices.Insert(keys, 0, "remoteUser", "containerUser")
	}
	for _, key := range keys {
		asks := func(entry map[string]json.RawMessage) bool {
			return !slices.Contains([]string{"", "null", "false", `""`, "[]", "{}"}, string(entry[key]))
		}
		if slices.ContainsFunc(entries, asks) {
			asked = append(asked, key)
		}
	}
	return asked
}
