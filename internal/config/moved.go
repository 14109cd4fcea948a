package config

import "github.com/ferry/ferry/internal/settings"

// These names have moved to package settings, and stay here until their callers have followed.

type (
	Run     = settings.Values
	Sandbox = settings.Sandbox
	Source  = settings.Source
	Mount   = settings.Mount
	File    = settings.File
	Sync    = settings.Sync
)

const (
	DefaultMaxSize = settings.DefaultMaxSize
	DefaultIdle    = settings.DefaultIdle
	MaxDuration    = settings.MaxDuration
	HistoryAuto    = settings.HistoryAuto
	HistoryFull    = settings.HistoryFull
	HistoryNone    = settings.HistoryNone
)

var (
	ParseHistory     = settings.ParseHistory
	ParseSize        = settings.ParseSize
	ParseDuration    = settings.ParseDuration
	ParseNet         = settings.ParseNet
	ParseCapability  = settings.ParseCapability
	ParseMemory      = settings.ParseMemory
	ParseCPUs        = settings.ParseCPUs
	ParsePids        = settings.ParsePids
	ParseStandIn     = settings.ParseStandIn
	CheckSandboxKind = settings.CheckSandboxKind
	CheckImage       = settings.CheckImage
	ExpandHome       = settings.ExpandHome
)
