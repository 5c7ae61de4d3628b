package credentials

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"time"
)

// A read token admits to reading keyed state, and to nothing else. It is a [Credentials.Token], a tilde, and the
// pin of the server that takes it. So a reader needs no other file, and sends the token to no other server.
const pinSeparator = "~"

// ErrOtherServer means that a server does not have the key that a read token pins.
var ErrOtherServer = errors.New("the server is not of the cluster that issued the token")

func readPurpose(job string) Purpose { return Purpose("read " + job) }

// pinOf returns the SHA-256 of a certificate's public key, in base64, as curl's --pinnedpubkey takes it.
func pinOf(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return base64.StdEncoding.EncodeToString(sum[:])
}

// ReadToken returns a token for reading the state of one job, or of every job if the name is empty.
func (c *Credentials) ReadToken(issuer Caller, job string, until time.Time) string {
	return c.Token(issuer, readPurpose(job), until) + pinSeparator + pinOf(c.trust.Load().chain[0])
}

// ReadIssuer returns who has made a token, if the token is good for reading a job's state now.
func (c *Credentials) ReadIssuer(job, token string) (issuer Caller, ok bool) {
	signed, _, _ := strings.Cut(token, pinSeparator)
	issuer, ok = c.Issuer(readPurpose(job), signed)
	if !ok {
		issuer, ok = c.Issuer(readPurpose(""), signed)
	}
	return issuer, ok
}

// ReadServerTLS is for the port that takes read tokens. Its callers have no certificates.
func (c *Credentials) ReadServerTLS() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: c.serverCertificate, NextProtos: []string{"h2", "http/1.1"}}
}

// ReadClientTLS trusts only the server that a read token pins, and those that have succeeded it in rotations.
func ReadClientTLS(token string) (*tls.Config, error) {
	_, pin, _ := strings.Cut(token, pinSeparator)
	if sum, err := base64.StdEncoding.DecodeString(pin); err != nil || len(sum) != sha256.Size {
		return nil, errors.New("the token is not one that `weir state token` printed")
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		// The pin takes the place of the standard check, which wants an authority and the host's name.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !slices.ContainsFunc(lineage(state.PeerCertificates), func(key *x509.Certificate) bool { return pinOf(key) == pin }) {
				return ErrOtherServer
			}
			return nil
		},
	}, nil
}
