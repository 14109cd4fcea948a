# shellcheck shell=bash
# The TypeScript SDK of MCP, in both major versions, as clients of `ferry mcp`.

needed+=(node:nodejs npm:npm)

provide_mcp() {
	local prefix=$tools/mcp packages=(@modelcontextprotocol/sdk@1.32.3 @modelcontextprotocol/client@2.6.0)
	[ "$(cat "$prefix/installed" 2>/dev/null)" != "${packages[*]}" ] || return 0
	command -v npm >/dev/null || return 1
	npm install --silent --no-fund --no-audit --ignore-scripts --prefix "$prefix" "${packages[@]}" >&2 &&
		echo "${packages[*]}" >"$prefix/installed"
}
