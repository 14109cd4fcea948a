# shellcheck shell=bash
# Docker and Podman, rootless too, and the programs that the tests' images are made of.

needed+=(
	dockerd:docker.io podman:podman runc:runc iptables:iptables
	newuidmap:uidmap rootlesskit:rootlesskit
	busybox:busybox-static sudo:sudo musl-gcc:musl-tools
)

# Debian has it all.
provide_engine() { :; }
