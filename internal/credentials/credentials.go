// Package credentials holds a cluster's PEM file and makes the mutual TLS
// servers and connections that it authenticates.
//
// The file holds a certificate, its private key, and the certificates of the
// authorities to trust. A peer is any holder of a certificate that one of those
// authorities signed, whatever its address.
package credentials

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Credentials prove membership of one cluster.
type Credentials struct {
	pem         []byte
	certificate tls.Certificate
	authorities *x509.CertPool
}

// Parse reads the contents of a credentials file.
func Parse(data []byte) (*Credentials, error) {
	certificate, err := tls.X509KeyPair(data, data)
	if err != nil {
		return nil, fmt.Errorf("want a certificate, its key and its authority's certificate, as PEM: %w", err)
	}
	c := &Credentials{pem: slices.Clone(data), certificate: certificate, authorities: x509.NewCertPool()}
	for _, der := range certificate.Certificate[1:] {
		authority, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("read the authority's certificate: %w", err)
		}
		c.authorities.AddCert(authority)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if err := c.verify([]*x509.Certificate{certificate.Leaf}, usage); err != nil {
			return nil, fmt.Errorf("the first certificate must be signed by a later one, for both servers and clients: %w", err)
		}
	}
	return c, nil
}

// PEM returns the contents of the credentials file.
func (c *Credentials) PEM() []byte { return slices.Clone(c.pem) }

// DefaultPath is where every command looks for the credentials file.
func DefaultPath() (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("find the credentials file (name it with --credentials): %w", err)
	}
	return filepath.Join(dir, "weir", "credentials.pem"), nil
}

// Read reads a credentials file. If there is none, the error matches [fs.ErrNotExist].
func Read(path string) (*Credentials, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read credentials: %w", err)
	}
	c, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("read credentials %s: %w", path, err)
	}
	return c, nil
}

// ReadOrCreate reads a credentials file, writing a new cluster's first if there
// is none. Processes that race to create it all end up with the same one.
func ReadOrCreate(path string) (*Credentials, error) {
	if c, err := Read(path); !errors.Is(err, fs.ErrNotExist) {
		return c, err
	}
	if err := Create(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return Read(path)
}

// Create writes a new cluster's credentials, for their owner's eyes only. It
// never replaces a file: the error then matches [fs.ErrExist].
func Create(path string) error {
	c, err := Generate()
	if err == nil {
		err = writeNew(path, c.pem)
	}
	if err != nil {
		return fmt.Errorf("create credentials %s: %w", path, err)
	}
	return nil
}

// writeNew writes a file that appears whole or not at all. It links the file into place, since a rename would
// replace a file that has the name already.
func writeNew(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".credentials-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Link(f.Name(), path)
}

// Generate makes the credentials of a new cluster. The authority's key is
// thrown away, so that no other certificate can ever join it.
func Generate() (*Credentials, error) {
	authorityKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// Valid at any date, so that neither age nor a wrong clock stops a cluster.
	from, until := time.Unix(0, 0), time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	authority := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Weir cluster " + rand.Text()},
		NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	}
	member := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Weir member"},
		NotBefore: from, NotAfter: until,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	memberDER, err1 := x509.CreateCertificate(rand.Reader, member, authority, key.Public(), authorityKey)
	authorityDER, err2 := x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey)
	keyDER, err3 := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	return Parse(slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: memberDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authorityDER}),
	))
}

// verify checks that a chain, leaf first, leads to one of the authorities.
func (c *Credentials) verify(chain []*x509.Certificate, usage x509.ExtKeyUsage) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{
		Roots: c.authorities, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{usage},
	})
	return err
}
