// Package control has all that ferry and a sandbox's init must agree on: the socket between them,
// the messages on it, and the names and paths that both use. Both ends are always the same build of ferry.
//
// The exchange goes like this:
//
//  1. Ferry sends a [MountPlan] to an init that builds the sandbox itself, or a [JoinConfig] to one
//     whose sandbox others have made.
//  2. After a MountPlan come the descriptors of its mounts that are Sent, a few to a message. If the
//     plan has overlays, init answers with a [Report] that names those that failed.
//  3. A Report with ID 0 says whether the sandbox is ready.
//  4. Init answers each [Request] but SignalOp and ReserveOp with a Report that has the same ID.
//     A second Report with that ID tells of a command's end.
package control
