//go:build connectors

package pgtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// AskForPlainPasswordsOverTLS restarts the server with a certificate, and has it ask for passwords
// as they are, as one does that checks them with LDAP. It returns the path of the certificate, which signs itself.
func (s *Server) AskForPlainPasswordsOverTLS(t testing.TB) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	s.Administer(t, "alter system set ssl = on")
	s.Crash()
	if err := errors.Join(certificateErr, keyErr,
		s.writeData("server.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		s.writeData("server.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
		s.writeData("pg_hba.conf", []byte("host all all 127.0.0.1/32 password\n")),
		s.Resume(),
	); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(s.dir, "data", "server.crt")
}

func (s *Server) writeData(name string, contents []byte) error {
	path := filepath.Join(s.dir, "data", name)
	if err := os.WriteFile(path, contents, 0o600); err != nil || s.owner == nil {
		return err
	}
	return os.Chown(path, int(s.owner.Uid), int(s.owner.Gid))
}
