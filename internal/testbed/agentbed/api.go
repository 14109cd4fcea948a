// Package agentbed gives tests the real coding agents and a mock of their
// makers' APIs.
//
// The mock is an HTTP proxy that answers for every host itself and dials none,
// so a run reaches it by --upstream-proxy. Its model runs the shell command that
// Prompt puts in a prompt, and then says Finished.
package agentbed

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

// API is the mock. It is an http.Handler for a proxy's port.
type API struct {
	// CA is the certificate, in PEM, that signs for every host.
	CA []byte

	authority *x509.Certificate
	key       *ecdsa.PrivateKey

	mu       sync.Mutex
	accepted string
	requests []Request
}

// Request is one that came through a tunnel.
type Request struct {
	Host, Path string
	// Credential is from the header that holds one, without its scheme.
	Credential string
	Header     http.Header
	Body       string
}

// NewAPI returns a mock whose model answers only those who show credential.
func NewAPI(credential string) (*API, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	a := &API{accepted: credential, key: key, authority: &x509.Certificate{
		Subject: pkix.Name{CommonName: "mock model API"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}}
	der, err := a.sign(a.authority)
	a.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	return a, err
}

func (a *API) sign(certificate *x509.Certificate) ([]byte, error) {
	certificate.NotBefore, certificate.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	return x509.CreateCertificate(rand.Reader, certificate, a.authority, &a.key.PublicKey, a.key)
}

// Accept replaces the credential, as a renewal does.
func (a *API) Accept(credential string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.accepted = credential
}

// Requests returns all so far.
func (a *API) Requests() []Request {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.requests)
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		a.answer(w, r)
		return
	}
	host, _, _ := net.SplitHostPort(r.Host)
	der, err := a.sign(&x509.Certificate{Subject: pkix.Name{CommonName: host}, DNSNames: []string{host}})
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: a.key}}}
	server := http.Server{Handler: http.HandlerFunc(a.answer), ErrorLog: log.New(io.Discard, "", 0)}
	_ = server.Serve(&tunnel{conn: tls.Server(conn, config), addr: conn.LocalAddr()})
}

// A tunnel is a listener with one connection, which outlives it.
type tunnel struct {
	conn net.Conn
	addr net.Addr
}

func (t *tunnel) Accept() (conn net.Conn, err error) {
	if conn, t.conn = t.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}
func (t *tunnel) Close() error   { return nil }
func (t *tunnel) Addr() net.Addr { return t.addr }

func (a *API) answer(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.Header.Get("Content-Encoding") == "zstd" {
		if decoder, err := zstd.NewReader(bytes.NewReader(body)); err == nil {
			body, _ = io.ReadAll(decoder)
			decoder.Close()
		}
	}
	request := Request{Host: r.Host, Path: r.URL.Path, Header: r.Header, Body: string(body)}
	request.Credential = r.Header.Get("X-Api-Key") + r.Header.Get("X-Goog-Api-Key") + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	a.mu.Lock()
	a.requests = append(a.requests, request)
	authorised := request.Credential == a.accepted
	a.mu.Unlock()

	model := modelAt(request.Path)
	switch {
	case r.Header.Get("Upgrade") != "":
		w.WriteHeader(http.StatusUpgradeRequired)
	case strings.HasSuffix(request.Path, "/accounts/check"):
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"accounts":[{"id":"`+Account+`","workspace_backend_origin":"https://chatgpt.com","account_routing_override":"NO_CONSTRAINT"}]}`)
	case model == nil:
		http.NotFound(w, r)
	case !authorised:
		http.Error(w, `{"error":{"type":"authentication_error","message":"the mock does not know this key"}}`, http.StatusUnauthorized)
	default:
		w.Header().Set("Content-Type", "text/event-stream")
		model(w, body)
	}
}
