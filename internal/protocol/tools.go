package protocol

// Tools says what a sandbox is lent, and how it is set up.
type Tools struct {
	// Setup is a shell command that runs before the command, when it is due.
	Setup string
}

// ToolsReport says what a command may have missed.
type ToolsReport struct{ Hidden []Note }

// ToolsProbe asks a node about its tools.
type ToolsProbe struct{ Programs []string }

// ToolsStatus answers a ToolsProbe.
type ToolsStatus struct{ Versions map[string]string }
