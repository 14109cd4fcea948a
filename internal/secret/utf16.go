package secret

// lowByteOfUTF16 reports whether content starts as UTF-16, which Windows tools write, and which byte of each unit is the low one.
func lowByteOfUTF16(content []byte) (low int, ok bool) {
	const sample = 32 // without a byte order mark, this many bytes must be ASCII
	if startsWith(content, "\xff\xfe") {
		return 0, true
	}
	if startsWith(content, "\xfe\xff") {
		return 1, true
	}
	if len(content) < sample {
		return 0, false
	}
	if content[0] == 0 {
		low = 1
	}
	for i := 0; i < sample; i += 2 {
		if content[i+1-low] != 0 || (control | foreign).has(content[i+low]) {
			return 0, false
		}
	}
	return low, true
}

// narrow reduces UTF-16 to one byte for each unit, and returns other content as it is. width is the size of a
// unit. A library's decoder would not do, because offsets in text must map back to content by a multiplication.
func narrow(content []byte) (text []byte, width int) {
	low, isUTF16 := lowByteOfUTF16(content)
	if !isUTF16 {
		return content, 1
	}
	return appendNarrowed(make([]byte, 0, len(content)/2), content, low), 2
}

// appendNarrowed appends one byte for each unit of UTF-16. It keeps ASCII, which is all that the rules tell apart.
// A byte-order mark becomes a blank.
func appendNarrowed(text, wide []byte, low int) []byte {
	for ; len(wide) >= 2; wide = wide[2:] {
		switch unit := uint16(wide[1-low])<<8 | uint16(wide[low]); {
		case unit < 0x80:
			text = append(text, byte(unit))
		case unit == 0xfeff:
			text = append(text, ' ')
		default:
			text = append(text, 0x80)
		}
	}
	return text
}
