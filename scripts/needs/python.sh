# shellcheck shell=bash
# The oldest Python that sdk/python supports, with what builds and checks the package. Debian's Python is the second one tested.

needed+=(/usr/bin/python3:python3)

provide_python() {
	local prefix=$tools/python packages=(python=3.10 pip flit-core=4 ruff=0.16 mypy=1.20)
	[ "$(cat "$prefix/installed" 2>/dev/null)" != "${packages[*]}" ] || return 0
	command -v micromamba >/dev/null || return 1
	rm -rf "$prefix"
	(umask 022 && micromamba create -q -y -p "$prefix" -c conda-forge "${packages[@]}" >&2) &&
		echo "${packages[*]}" >"$prefix/installed"
}
