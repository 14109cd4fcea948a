# shellcheck shell=bash
# Real clients of the proxy, and the tools that are asked for their registries.
needed+=(curl:curl node:nodejs npm:npm pip3:python3-pip cargo:cargo)
