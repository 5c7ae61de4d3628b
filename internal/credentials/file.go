package credentials

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

// These are the PEM blocks of a file. The first certificate is the holder's, and the others are authorities.
// Only a rotation writes the last two kinds of block, and the first release ignores them.
const (
	certificateBlock = "CERTIFICATE"
	keyBlock         = "PRIVATE KEY"
	// These blocks come in pairs, newest first: a certificate in which a former key endorses the next, and the former key's own.
	successionBlock = "WEIR SUCCESSION V1"
	// This block is the secret with which the former key signed tokens.
	formerSecretBlock = "WEIR FORMER TOKEN SECRET V1"
)

// issuedFormat is the organization in the subject of an issued certificate. Its unit is the role, and its common name the holder's.
const issuedFormat = "Weir credentials, format 1"

// A file is the contents of a credentials file. It never changes.
type file struct {
	pem      []byte
	id, name string
	role     Role
	// chain is what the holder presents: its certificate, the authorities, and then the succession.
	chain, authorities, succession []*x509.Certificate
	roots                          *x509.CertPool
	certificate                    tls.Certificate
	// key is the private key in PKCS #8. It is also the secret that signs tokens.
	key, formerSecret []byte
}

func parseFile(data []byte) (*file, error) {
	pair, err := tls.X509KeyPair(data, data)
	if err != nil {
		return nil, fmt.Errorf("want a certificate, its key and its authority's certificate, as PEM: %w", err)
	}
	f := &file{pem: slices.Clone(data), id: idOf(pair.Leaf), name: clusterName, role: Cluster, roots: x509.NewCertPool(), certificate: pair}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		switch block.Type {
		case successionBlock:
			f.certificate.Certificate = append(f.certificate.Certificate, block.Bytes)
		case formerSecretBlock:
			f.formerSecret = block.Bytes
		}
	}
	var keyErr error
	f.key, keyErr = x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	f.chain, err = parseChain(f.certificate.Certificate)
	if err := errors.Join(err, keyErr); err != nil {
		return nil, fmt.Errorf("read a certificate or the key: %w", err)
	}
	f.authorities, f.succession = f.chain[1:len(pair.Certificate)], f.chain[len(pair.Certificate):]
	for _, authority := range f.authorities {
		f.roots.AddCert(authority)
	}
	subject := pair.Leaf.Subject
	if slices.Equal(subject.Organization, []string{issuedFormat}) && len(subject.OrganizationalUnit) == 1 && len(f.authorities) > 0 {
		f.name, f.role = subject.CommonName, Role(subject.OrganizationalUnit[0])
	} else if err := f.verify(f.chain); err != nil {
		return nil, fmt.Errorf("the first certificate must be signed by a later one, for both servers and clients: %w", err)
	}
	return f, nil
}

func parseChain(ders [][]byte) ([]*x509.Certificate, error) {
	return x509.ParseCertificates(bytes.Join(ders, nil))
}

func idOf(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:len(sum)/2])
}

// verify checks that a chain, leaf first, leads to one of the file's authorities.
func (f *file) verify(chain []*x509.Certificate) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if _, err := chain[0].Verify(x509.VerifyOptions{Roots: f.roots, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{usage}}); err != nil {
			return err
		}
	}
	return nil
}

// lineage returns a chain's leaf, and then each former key that has endorsed the one before it in the result.
func lineage(chain []*x509.Certificate) []*x509.Certificate {
	keys := []*x509.Certificate{chain[0]}
	for i := 1; i+1 < len(chain) && len(keys) <= maxSuccession; i++ {
		endorsement, former := chain[i], chain[i+1]
		if idOf(endorsement) == idOf(keys[len(keys)-1]) &&
			former.CheckSignature(endorsement.SignatureAlgorithm, endorsement.RawTBSCertificate, endorsement.Signature) == nil {
			keys = append(keys, former)
		}
	}
	return keys
}

func encode(kind string, data []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})
}

func encodeAll(kind string, certificates []*x509.Certificate) (blocks []byte) {
	for _, certificate := range certificates {
		blocks = append(blocks, encode(kind, certificate.Raw)...)
	}
	return blocks
}
