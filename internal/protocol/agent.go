package protocol

import "time"

// Agent is what an agent needs in its sandbox. It holds placeholders, and no
// key. Its paths are relative to the private home.
type Agent struct {
	Profile string
	// Env is for every command.
	Env []string
	// Clear is removed before Files are written, since an earlier sandbox had this home.
	Clear []string
	Files []HomeFile
	// InTrees has, by Tree.Name, files for a synced folder that hides their place in the home.
	InTrees map[string][]HomeFile
	// Conversation are globs of what comes home, as ConversationAttachment.
	Conversation []string
}

// HomeFile is a regular file in the private home.
type HomeFile struct {
	Path       string
	Content    []byte
	Executable bool
	Modified   time.Time // zero for now
}

// ConversationAttachment is a []HomeFile in gob, of at most MaxConversation bytes of content.
const (
	ConversationAttachment = "conversation"
	MaxConversation        = 128 << 20
)

// AgentRecord is what home remembers of a run's agent. It holds no secret.
type AgentRecord struct {
	Profile string
	Logins  []Login
	// Held lists the variables whose values must stay out of the sandbox.
	Held []string
}

// Login says where at home the access token of a Key is kept, and renewed.
type Login struct {
	Name           string
	File, Keychain string
	// Field and Expires are dotted names in the JSON there.
	Field, Expires string
	// Account, if set, picks one of the Keychain's items for that service.
	Account string
}

// LoginNames is never nil.
func (r AgentRecord) LoginNames() []string {
	names := []string{}
	for _, login := range r.Logins {
		names = append(names, login.Name)
	}
	return names
}
