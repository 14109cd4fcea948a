package protocol

// Flags of the new files and folders in a result that the command has closed to other users.
// A manifest has git's modes only, so without them a new private key would land readable by all.
const (
	ClosedToGroup = 1 << (4 + iota)
	ClosedToOthers

	Closed = ClosedToGroup | ClosedToOthers
)

// ClosedFlags returns the flags for a path with those permissions.
func ClosedFlags(permissions uint32) (flags uint8) {
	if permissions&0o040 == 0 {
		flags |= ClosedToGroup
	}
	if permissions&0o004 == 0 {
		flags |= ClosedToOthers
	}
	return flags
}

// DeniedPermissions returns the permission bits that a path with those flags must not get.
func DeniedPermissions(flags uint8) (denied uint32) {
	if flags&ClosedToGroup != 0 {
		denied |= 0o070
	}
	if flags&ClosedToOthers != 0 {
		denied |= 0o007
	}
	return denied
}
