# shellcheck shell=bash
# Node 22, which the agent frameworks ask for. They themselves are in the TypeScript package's lockfile.

provide_frameworks() {
	local prefix=$tools/node-22
	[ ! -x "$prefix/bin/node" ] || return 0
	command -v micromamba >/dev/null || return 1
	micromamba create -q -y -p "$prefix" -c conda-forge nodejs=22 >&2
}
