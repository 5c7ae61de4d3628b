package credentials

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	// clusterName is the name of the cluster's own credentials, of every generation.
	clusterName     = "cluster"
	authorityPrefix = "Weir cluster "
	// An issued file or a read token recognizes the JobManagers through maxSuccession rotations.
	maxSuccession = 12
)

// The cluster's own certificates are valid at any date, so that neither age nor a wrong clock stops a cluster.
var always, never = time.Unix(0, 0), time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)

func memberTemplate(subject pkix.Name, until time.Time) *x509.Certificate {
	return &x509.Certificate{
		Subject: subject, NotBefore: always, NotAfter: until,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
}

// newMember returns the PEM of a new certificate and its key. With no authority, the certificate signs itself.
func newMember(template, authority *x509.Certificate, authorityKey *ecdsa.PrivateKey) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if authority == nil {
		authority, authorityKey = template, key
	}
	certificateDER, err1 := x509.CreateCertificate(rand.Reader, template, authority, key.Public(), authorityKey)
	keyDER, err2 := x509.MarshalPKCS8PrivateKey(key)
	return slices.Concat(encode(certificateBlock, certificateDER), encode(keyBlock, keyDER)), errors.Join(err1, err2)
}

// Generate makes the credentials of a new cluster. The authority's key is
// thrown away, so that it can never sign another certificate.
func Generate() (*Credentials, error) {
	authorityKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	authority := &x509.Certificate{
		Subject:   pkix.Name{CommonName: authorityPrefix + rand.Text()},
		NotBefore: always, NotAfter: never,
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	}
	member, err1 := newMember(memberTemplate(pkix.Name{CommonName: "Weir member"}, never), authority, authorityKey)
	authorityDER, err2 := x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	return Parse(slices.Concat(member, encode(certificateBlock, authorityDER)))
}

// Issue makes credentials for somebody else of this cluster. They are worth nothing until their [Credentials.Grant] is in the roster.
func (c *Credentials) Issue(name string, role Role, expires time.Time) (*Credentials, error) {
	subject := pkix.Name{Organization: []string{issuedFormat}, OrganizationalUnit: []string{string(role)}, CommonName: name}
	member, err := newMember(memberTemplate(subject, expires), nil, nil)
	if err != nil {
		return nil, err
	}
	return Parse(slices.Concat(member, encodeAll(certificateBlock, c.trust.Load().authorities)))
}

// Successor makes the cluster's next credentials, which the present ones endorse.
func (c *Credentials) Successor() (*Credentials, error) {
	former := c.trust.Load()
	if len(former.authorities) != 1 || !strings.HasPrefix(former.authorities[0].Subject.CommonName, authorityPrefix) {
		return nil, errors.New("the file is from an authority of your own: have that authority renew it")
	}
	next, err := Generate()
	if err != nil {
		return nil, err
	}
	leaf := next.trust.Load().chain[0]
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "Weir successor"}, NotBefore: always, NotAfter: never}
	endorsement, err := x509.CreateCertificate(rand.Reader, template, former.chain[0], leaf.PublicKey, former.certificate.PrivateKey)
	if err != nil {
		return nil, err
	}
	earlier := former.succession[:min(len(former.succession), 2*(maxSuccession-1))]
	// HMAC replaces a secret as long as the key by its SHA-256. So the hash checks the former tokens, and is no use in TLS.
	secret := sha256.Sum256(former.key)
	return Parse(slices.Concat(next.PEM(), encode(successionBlock, endorsement), encode(successionBlock, former.chain[0].Raw),
		encodeAll(successionBlock, earlier), encode(formerSecretBlock, secret[:])))
}

// Grant returns the entry that admits these credentials to a roster.
func (c *Credentials) Grant() *weirpb.Grant {
	t := c.trust.Load()
	grant := &weirpb.Grant{Id: t.id, Name: t.name, Role: string(t.role)}
	if t.role == Cluster {
		grant.Anchor = t.authorities[0].Raw
		return grant
	}
	grant.Expires = timestamppb.New(t.chain[0].NotAfter)
	if t.role == Daemon {
		grant.Anchor = t.chain[0].Raw
	}
	return grant
}
