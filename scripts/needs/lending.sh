# shellcheck shell=bash
# What real projects are tested with. Go, rustup and pyenv are the machine's own.

needed+=(node:nodejs npm:npm make:make setpriv:util-linux psql:postgresql-client pg_ctlcluster:postgresql)

# pnpm 10 is a script, and pnpm 12 a native program with other settings files.
provide_lending() {
	local version
	command -v npm >/dev/null || return 1
	for version in 10.34.10 12.30.1; do
		[ -x "$tools/pnpm-${version%%.*}/bin/pnpm" ] ||
			npm install --silent --no-fund --no-audit --global --prefix "$tools/pnpm-${version%%.*}" "pnpm@$version" >&2
	done
}
