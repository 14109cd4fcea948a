# shellcheck shell=bash
# Installs what the tests and the linter need. Sourced by scripts/test and .ci/run.

# The node program is built so. Building all else alike compiles each package only once.
export CGO_ENABLED=0 GOFLAGS="${GOFLAGS:+$GOFLAGS }-trimpath"
# The compiler and the linter trade memory for time. The conformance suite does not pass this on to ferry.
export GOGC=${GOGC:-300}

# Each is a program and the Debian package that has it.
needed=(
	git:git gcc:gcc less:less unshare:util-linux ip:iproute2 rsync:rsync
	ssh:openssh-client /usr/sbin/sshd:openssh-server fish:fish tcsh:tcsh
	git-lfs:git-lfs git-crypt:git-crypt
)

# Tests run programs as other users too, so they go where all can read them.
tools=/var/tmp/ferry-tools-$UID

# Each file in needs/ adds to `needed`, and may define provide_NAME for the rest.
for needs in scripts/needs/*.sh; do
	# shellcheck source=/dev/null
	[ ! -f "$needs" ] || . "$needs"
done

# provide runs them all side by side. One that fails leaves its tests to say what is missing.
provide() {
	local name
	(umask 022 && mkdir -p "$tools")
	[ -O "$tools" ] || return 0
	for name in $(compgen -A function provide_); do
		(umask 022 && "$name") &
	done
	wait
}

install_packages() {
	local pair missing=()
	for pair in "${needed[@]}"; do
		PATH=$PATH:/usr/sbin:/sbin command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	if [ "$(id -u)" -eq 0 ] && command -v apt-get >/dev/null; then
		echo "installing ${missing[*]}" >&2
		apt-get update -qq
		DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
	else
		echo "not installed, so some tests will be skipped: ${missing[*]}" >&2
	fi
}

# conda_tool prints the path of conda-forge's newest build of a program, and
# fails where there is no micromamba.
conda_tool() {
	local prefix=$tools/$1
	if [ ! -x "$prefix/bin/$1" ]; then
		command -v micromamba >/dev/null || return 1
		(umask 022 && micromamba create -q -y -p "$prefix" -c conda-forge "$1" >&2) || return 1
	fi
	[ -O "$tools" ] && echo "$prefix/bin/$1"
}
