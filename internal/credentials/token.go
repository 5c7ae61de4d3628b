package credentials

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"strconv"
	"strings"
	"time"
)

// Purpose is what a token admits to.
type Purpose string

// A token for one purpose is worthless for another.
const (
	Dashboard Purpose = "dashboard"
	Metrics   Purpose = "metrics"
)

// Token returns a bearer token that any process with the same private key
// accepts until a time, or for ever if that is zero. It tells nothing of the key.
func (c *Credentials) Token(purpose Purpose, until time.Time) string {
	if until.IsZero() {
		return c.sign(purpose, 0)
	}
	return c.sign(purpose, until.Unix())
}

// Accepts reports whether a token is good for a purpose now.
func (c *Credentials) Accepts(purpose Purpose, token string) bool {
	prefix, _, _ := strings.Cut(token, ".")
	until, err := strconv.ParseInt(prefix, 36, 64)
	return err == nil && hmac.Equal([]byte(token), []byte(c.sign(purpose, until))) && (until == 0 || time.Now().Unix() < until)
}

func (c *Credentials) sign(purpose Purpose, until int64) string {
	key, err := x509.MarshalPKCS8PrivateKey(c.certificate.PrivateKey)
	if err != nil {
		panic("credentials: a key that was parsed cannot be encoded: " + err.Error())
	}
	prefix := strconv.FormatInt(until, 36) + "."
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(prefix + string(purpose)))
	return prefix + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
