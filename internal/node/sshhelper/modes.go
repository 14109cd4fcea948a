//go:build linux

package sshhelper

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// These tables are indexed by the opcodes of RFC 4254 and RFC 8160. They leave out what Linux or a pty does not have.
var (
	// specialKeys have an index of Termios.Cc, plus one.
	specialKeys = [...]int{
		1: 1 + unix.VINTR, 2: 1 + unix.VQUIT, 3: 1 + unix.VERASE, 4: 1 + unix.VKILL, 5: 1 + unix.VEOF, 6: 1 + unix.VEOL,
		7: 1 + unix.VEOL2, 8: 1 + unix.VSTART, 9: 1 + unix.VSTOP, 10: 1 + unix.VSUSP, 12: 1 + unix.VREPRINT,
		13: 1 + unix.VWERASE, 14: 1 + unix.VLNEXT, 18: 1 + unix.VDISCARD,
	}
	inputFlags = [...]uint32{
		30: unix.IGNPAR, 31: unix.PARMRK, 32: unix.INPCK, 33: unix.ISTRIP, 34: unix.INLCR, 35: unix.IGNCR, 36: unix.ICRNL,
		37: unix.IUCLC, 38: unix.IXON, 39: unix.IXANY, 40: unix.IXOFF, 41: unix.IMAXBEL, 42: unix.IUTF8,
	}
	localFlags = [...]uint32{
		50: unix.ISIG, 51: unix.ICANON, 52: unix.XCASE, 53: unix.ECHO, 54: unix.ECHOE, 55: unix.ECHOK, 56: unix.ECHONL,
		57: unix.NOFLSH, 58: unix.TOSTOP, 59: unix.IEXTEN, 60: unix.ECHOCTL, 61: unix.ECHOKE, 62: unix.PENDIN,
	}
	outputFlags = [...]uint32{70: unix.OPOST, 71: unix.OLCUC, 72: unix.ONLCR, 73: unix.OCRNL, 74: unix.ONOCR, 75: unix.ONLRET}
)

// applyModes changes settings as an SSH client's encoded terminal modes say.
func applyModes(settings *unix.Termios, modes []byte) {
	const size, end, firstUndefined, disabledKey = 5, 0, 160, 255
	for ; len(modes) >= size && modes[0] != end && modes[0] < firstUndefined; modes = modes[size:] {
		opcode := int(modes[0])
		value := binary.BigEndian.Uint32(modes[1:])
		if opcode < len(specialKeys) && specialKeys[opcode] > 0 {
			if value == disabledKey {
				value = 0
			}
			settings.Cc[specialKeys[opcode]-1] = uint8(value)
		}
		setFlag(&settings.Iflag, inputFlags[:], opcode, value)
		setFlag(&settings.Lflag, localFlags[:], opcode, value)
		setFlag(&settings.Oflag, outputFlags[:], opcode, value)
	}
}

func setFlag(flags *uint32, table []uint32, opcode int, value uint32) {
	switch {
	case opcode >= len(table):
	case value != 0:
		*flags |= table[opcode]
	default:
		*flags &^= table[opcode]
	}
}
