# shellcheck shell=bash
# The compiler, the linter and the frameworks of sdk/typescript, in its own node_modules.

needed+=(node:nodejs npm:npm busybox:busybox-static)

provide_typescript() {
	local package=sdk/typescript
	! cmp -s $package/package-lock.json $package/node_modules/.installed || return 0
	command -v npm >/dev/null || return 1
	npm ci --loglevel error --no-fund --no-audit --ignore-scripts --prefix $package >&2 &&
		cp $package/package-lock.json $package/node_modules/.installed
}
