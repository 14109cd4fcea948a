# shellcheck shell=bash
# Gitleaks, the outside judge of the search for secrets, and its rules, from which internal/testbed/leakbed makes up tokens.
# It is not in go.mod, so that programs which import ferry do not inherit its dependencies.

provide_gitleaks() {
	local prefix=$tools/gitleaks module=github.com/zricethezav/gitleaks/v8@v8.30.1
	[ "$(cat "$prefix/installed" 2>/dev/null)" != "$module" ] || return 0
	GOBIN=$prefix/bin go install "$module" >&2 &&
		install -m 644 "$(go list -m -f '{{.Dir}}' "$module")/config/gitleaks.toml" "$prefix/rules.toml" &&
		echo "$module" >"$prefix/installed"
}
