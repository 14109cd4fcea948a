package egress

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"time"
)

// An Authority is the CA of one run. Its key exists only in this process's memory.
type Authority struct {
	certificate *x509.Certificate
	// hostKey serves every host's certificate.
	key, hostKey *ecdsa.PrivateKey
}

// NewAuthority makes a CA for the run with that id.
func NewAuthority(run string) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	hostKey, hostErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(err, hostErr); err != nil {
		return nil, err
	}
	template := certificateFor("ferry run " + run)
	template.IsCA = true
	template.MaxPathLenZero = true
	template.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	return &Authority{certificate, key, hostKey}, err
}

func certificateFor(name string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"ferry"}, CommonName: name[:min(len(name), 64)]},
		NotBefore: now.AddDate(0, 0, -1), NotAfter: now.AddDate(1, 0, 0), BasicConstraintsValid: true,
	}
}

// PEM returns the certificate that the sandbox is to trust.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw})
}

// Issue returns a server's certificate for hosts.
func (a *Authority) Issue(hosts ...string) (*tls.Certificate, error) {
	template := certificateFor(hosts[0])
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, a.hostKey.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.hostKey}, err
}

// serverConfig prefers HTTP/1.1, in which a client can go on to a WebSocket.
// HTTP/2 is for those that know nothing else, as gRPC does.
func (a *Authority) serverConfig(host string) *tls.Config {
	return &tls.Config{
		NextProtos: []string{"http/1.1", "h2", "http/1.0"}, SessionTicketsDisabled: true,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return a.Issue(host) },
	}
}

// Certificates returns each certificate in the PEM texts once, and nothing else
// of them: a file with a CA's certificate often holds its key too.
func Certificates(texts ...[]byte) []byte {
	var bundle bytes.Buffer
	seen := map[string]bool{}
	for _, text := range texts {
		text = bytes.TrimPrefix(text, []byte("\ufeff"))
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" && !seen[string(block.Bytes)] {
				seen[string(block.Bytes)] = true
				_ = pem.Encode(&bundle, &pem.Block{Type: block.Type, Bytes: block.Bytes}) // a buffer takes all
			}
		}
	}
	return bundle.Bytes()
}

// SystemRoots returns this machine's bundle of CAs in PEM, or nil.
func SystemRoots() []byte {
	for _, path := range []string{
		os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
	} {
		if bundle, err := os.ReadFile(path); err == nil {
			return bundle
		}
	}
	return nil
}
