// Package settings is the one table of a run's options. Flags, config keys, FERRY_*
// variables, what an untrusted project may set, and the reference page all derive from it.
package settings

import "time"

// Values holds a value for each option, from one source or from all. Zero means unset.
// Its fields have the names and meanings of those of the public ferry.Options.
type Values struct {
	Command []string
	Env     []string
	On      string
	Name    string

	Ref, From                string
	NoWorkspace              bool
	History                  string
	MaxSize                  int64
	Include, Withhold, Allow []string
	NoProjectConfig          *bool
	Fresh                    *bool

	Sources []Source
	Mounts  []Mount
	Files   []File
	Sync    []Sync

	Timeout, Idle time.Duration
	Hold, Strict  *bool
	Branch        string
	Detach        bool
	Check         string

	Sandbox Sandbox
	Network Network
	Agent   Agent
	Tools   Tools
}

// Source is a value of --source.
type Source struct{ Path, Name string }

// Mount is a value of --mount.
type Mount struct {
	Path, Name string
	Writable   bool
}

// File is a value of --file.
type File struct {
	Path    string
	Content []byte
	Dest    string
}

// Sync is a value of --sync.
type Sync struct{ Dir, Dest string }

// Sandbox holds the options that say what contains the command.
type Sandbox struct {
	Kind       string
	Image      string
	Entrypoint *bool
	AllowSudo  *bool
	CapAdd     []string
	Memory     int64
	CPUs       float64
	Pids       int
}

// Network holds the options that say what the command may reach.
type Network struct {
	Allow                     []string
	Capture                   *bool
	UpstreamProxy, UpstreamCA string
	Publish, Forward          []string
	Advisory                  *bool
}

// Agent holds the options that name the agent and its keys.
type Agent struct {
	Profile string
	Keys    []string
}

// Tools holds the options that say what the project needs beside its files.
type Tools struct {
	Setup    string
	Folders  []string
	NoLend   *bool
	EnvFiles []string
	StandIns []string
}

// IsOn reports whether a switch is set, and true.
func IsOn(value *bool) bool { return value != nil && *value }
