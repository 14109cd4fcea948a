# shellcheck shell=bash
# A file system that ignores letter case, as a Mac's does.
needed+=(mount.exfat-fuse:exfat-fuse mkfs.exfat:exfatprogs)
