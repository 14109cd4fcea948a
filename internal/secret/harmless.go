package secret

import (
	"bytes"
	"encoding/asn1"
	"encoding/json"
	"slices"
	"strings"
)

// isPublicKey recognises certificates and public keys, in text and in binary form.
func isPublicKey(content []byte) bool {
	return isPublicText(string(content)) || isPublicDER(content) || isPublicPGP(content)
}

// isPublicText requires a public PEM block or SSH key line, and no sign of anything private. Other lines may
// appear beside a block, as they do in bundles of certificates.
func isPublicText(text string) bool {
	var hasBlock, hasSSHLine, hasOther bool
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		_, label, begins := strings.Cut(line, "BEGIN ")
		switch upper := strings.ToUpper(line); {
		case strings.Contains(upper, "PRIVATE-KEY:"), strings.Contains(line, "PRIVATE KEY"):
			return false
		case begins && strings.Contains(line, "----"):
			if !containsAny(label, "CERTIFICATE", "PUBLIC KEY", "PARAMETERS", "X509 CRL", "PKCS7", "PGP SIGNATURE") {
				return false
			}
			hasBlock = true
		case hasAnyPrefix(line, "ssh-", "ecdsa-sha2-", "sk-ssh-", "sk-ecdsa-") && strings.Contains(line, " AAAA"):
			hasSSHLine = true
		case line != "" && line[0] != '#':
			hasOther = true
		}
	}
	return hasBlock || hasSSHLine && !hasOther
}

// isPublicDER recognises the shape that certificates and public keys share and that no private key has: a sequence
// that opens with a sequence and ends in a bit string.
func isPublicDER(content []byte) bool {
	var fields []asn1.RawValue
	rest, err := asn1.Unmarshal(content, &fields)
	return err == nil && len(rest) == 0 && len(fields) >= 2 &&
		fields[0].Tag == asn1.TagSequence && fields[len(fields)-1].Tag == asn1.TagBitString
}

// isPublicPGP recognises a binary keyring, such as apt's, by walking its packets. It reads the old packet format,
// which is what GnuPG exports.
func isPublicPGP(content []byte) bool {
	const signature, publicKey, trust, userID, publicSubkey = 2, 6, 12, 13, 14
	packets := 0
	for ; len(content) > 0; packets++ {
		tag := content[0] >> 2 & 0xf
		header := 1 + 1<<(content[0]&3)
		isPublic := tag == publicKey || packets > 0 && slices.Contains([]byte{signature, trust, userID, publicSubkey}, tag)
		if content[0]>>6 != 0b10 || !isPublic || header > min(3, len(content)) {
			return false
		}
		length := 0
		for _, b := range content[1:header] {
			length = length<<8 | int(b)
		}
		if header+length > len(content) {
			return false
		}
		content = content[header+length:]
	}
	return packets > 1
}

// isKeynote recognises a Keynote presentation: a zip file that starts with one of Keynote's members.
func isKeynote(head []byte) bool {
	const nameOffset = 30
	if !bytes.HasPrefix(head, []byte("PK\x03\x04")) || len(head) < nameOffset {
		return false
	}
	member := string(head[nameOffset:min(len(head), nameOffset+32)])
	return hasAnyPrefix(member, "Data/", "Index/", "Index.zip", "Metadata/", "preview", "QuickLook/",
		"index.apxl", "thumbs/", "buildVersion")
}

// isManifest recognises JSON that describes an account without being its key: a Kubernetes ServiceAccount, or a
// schema.
func isManifest(content []byte) bool {
	var fields map[string]json.RawMessage
	if json.Unmarshal(content, &fields) != nil || fields["private_key"] != nil {
		return false
	}
	return string(fields["kind"]) == `"ServiceAccount"` || fields["$schema"] != nil || fields["properties"] != nil
}

// isGoSettings recognises the Go toolchain's go.env, without which the go command has no module proxy.
func isGoSettings(content []byte) bool {
	for line := range strings.Lines(string(content)) {
		name, _, _ := strings.Cut(strings.TrimSpace(line), "=")
		isSetting := strings.HasPrefix(name, "CGO_") || strings.HasPrefix(name, "GO") && !strings.Contains(name, "_")
		if name != "" && name[0] != '#' && !isSetting {
			return false
		}
	}
	return lacksLogin(content)
}
