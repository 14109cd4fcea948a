// Package cgroup enforces --memory, --cpus and --pids with Linux's control groups, of either version.
// It makes the groups itself, or has systemd make them where systemd owns the hierarchy.
// A limit that cannot be enforced is refused, never dropped.
package cgroup
