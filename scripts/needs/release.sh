# shellcheck shell=bash
# The formatter that checks the man pages.

needed+=(groff:groff-base)
