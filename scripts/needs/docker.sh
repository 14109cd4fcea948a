# shellcheck shell=bash
# The clients that use the engine of --docker. The program of testcontainers-go is built again only when its source changes.

provide_compose() { conda_tool docker-compose >/dev/null; }
provide_buildx() { conda_tool docker-buildx >/dev/null; }

provide_testcontainers() {
	local prefix=$tools/testcontainers source=conformance/testdata/testcontainers digest
	digest=$(cat "$source"/* | sha256sum)
	[ "$(cat "$prefix/installed" 2>/dev/null)" != "$digest" ] || return 0
	CGO_ENABLED=0 go build -C "$source" -buildvcs=false -o "$prefix/bin/testcontainers" . >&2 && echo "$digest" >"$prefix/installed"
}
