// Package sys has the small wrappers around Linux that the sandbox's packages share:
// real paths, the mount table, detached mounts, descriptors and lists of variables.
package sys
