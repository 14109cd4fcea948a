// Package lending works out what a sandbox borrows from its node: the system folders, the toolchains on the PATH,
// package caches, and the checkout's dependency folders.
//
// Package toolchain knows where each language keeps those. This package decides which of them may be shown, hides
// what lies in them that must stay out of sight, and turns the result into mounts. Package lent finds the secrets
// in the lent folders, and this package covers them. No lent folder is ever changed.
package lending
