package agentbed

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// Account is the only ChatGPT account that the mock lists.
const Account = "account-1"

// Finished is the model's last word in each turn.
const Finished = "mock model finished"

// Prompt returns a prompt on which the model runs a shell command. The command
// is in hex, so that no agent's quoting or line wrapping can change it.
func Prompt(command string) string { return "run-" + hex.EncodeToString([]byte(command)) + "-now" }

var prompts = regexp.MustCompile(`run-([0-9a-f]+)-now`)

// due returns the command of a conversation's last prompt, unless a tool's
// result, known by marker, follows it.
func due(conversation json.RawMessage, marker string) string {
	found := prompts.FindAllSubmatchIndex(conversation, -1)
	if found == nil {
		return ""
	}
	last := found[len(found)-1]
	if strings.Contains(string(conversation[last[1]:]), marker) {
		return ""
	}
	command, _ := hex.DecodeString(string(conversation[last[2]:last[3]]))
	return string(command)
}

type object = map[string]any

func modelAt(path string) func(io.Writer, []byte) {
	switch {
	case strings.HasSuffix(path, "/responses"):
		return openAI
	case path == "/v1/messages":
		return anthropic
	}
	return nil
}

func emit(w io.Writer, kind string, event object) {
	event["type"] = kind
	_, _ = fmt.Fprintf(w, "event: %s\ndata: %s\n\n", kind, encode(event))
}

func encode(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func openAI(w io.Writer, body []byte) {
	var request struct{ Input json.RawMessage }
	_ = json.Unmarshal(body, &request)
	item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": Finished}}}
	if command := due(request.Input, `"function_call_output"`); command != "" {
		item = object{"type": "function_call", "call_id": rand.Text(), "name": "exec_command", "arguments": encode(object{"cmd": command})}
	}
	emit(w, "response.output_item.done", object{"item": item})
	emit(w, "response.completed", object{"response": object{"id": rand.Text()}})
}

func anthropic(w io.Writer, body []byte) {
	var request struct {
		Model    string
		Messages json.RawMessage
		Tools    []struct{ Name string }
	}
	_ = json.Unmarshal(body, &request)
	block := object{"type": "text", "text": ""}
	delta := object{"type": "text_delta", "text": Finished}
	reason := "end_turn"
	for _, tool := range request.Tools {
		if command := due(request.Messages, `"tool_result"`); command != "" && strings.EqualFold(tool.Name, "bash") {
			block = object{"type": "tool_use", "id": "toolu_" + rand.Text(), "name": tool.Name, "input": object{}}
			reason = "tool_use"
			delta = object{"type": "input_json_delta", "partial_json": encode(object{"command": command, "description": "as asked"})}
		}
	}
	emit(w, "message_start", object{"message": object{
		"id": "msg_" + rand.Text(), "type": "message", "role": "assistant", "model": request.Model, "content": []any{},
		"usage": object{"input_tokens": 1, "output_tokens": 1},
	}})
	emit(w, "content_block_start", object{"index": 0, "content_block": block})
	emit(w, "content_block_delta", object{"index": 0, "delta": delta})
	emit(w, "content_block_stop", object{"index": 0})
	emit(w, "message_delta", object{"delta": object{"stop_reason": reason}, "usage": object{"output_tokens": 1}})
	emit(w, "message_stop", object{})
}
