// Package sandbox is what the supervisor knows of containment. A [Backend] starts a [Sandbox] from a [Config],
// and the Sandbox runs commands. A back end that cannot contain them as it was asked refuses to start.
//
// Every sandbox has a first process, called init, which is this same program under the name [InitName].
// Init starts each command, reports how it ended, and kills what is left when ferry goes away. The kinds of
// sandbox differ only in who starts init and in how they show files to it, so one Sandbox type serves them all.
//
// The packages below this one each have one job:
//
//	backend      has the table of kinds, and chooses among them
//	backend/...  are the kinds: namespaces (the built-in one), container, pod and none
//	lending      works out which of the node's toolchains and caches a sandbox shows, and covers their secrets
//	pid1         is the code that runs as init
//	control      has the messages between a Sandbox and init
//	cgroup       enforces limits on memory, processors and processes
//	sys          has the small wrappers around Linux that these packages share
package sandbox
