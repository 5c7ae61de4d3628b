package credentials

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Purpose is what a token admits to.
type Purpose string

// A token for one purpose is worthless for another.
const (
	Dashboard         Purpose = "dashboard"
	ReadOnlyDashboard Purpose = "read-only dashboard"
	Metrics           Purpose = "metrics"
)

// Token returns a bearer token that JobManagers accept until a time, or for ever if that is zero. It lapses sooner if its
// issuer's credentials do, or the cluster's own that have signed it. It tells nothing of any key.
//
// A token is the time, the issuer's id and a signature, with dots between them. It lacks the id if the roster does not
// list the issuer, who then holds the cluster's own file. All the first release's tokens are of that kind.
func (c *Credentials) Token(issuer Caller, purpose Purpose, until time.Time) string {
	t, claims := c.trust.Load(), "0."
	if !until.IsZero() {
		claims = strconv.FormatInt(until.Unix(), 36) + "."
	}
	if issuer.Role != Cluster && issuer.ID != "" || t.grants[issuer.ID] != nil {
		claims += issuer.ID + "."
	}
	return sign(t.key, claims, purpose)
}

// Issuer returns who has made a token, if the token is good for a purpose now.
func (c *Credentials) Issuer(purpose Purpose, token string) (issuer Caller, ok bool) {
	t, claims := c.trust.Load(), token[:strings.LastIndex(token, ".")+1]
	expiry, id, _ := strings.Cut(strings.TrimSuffix(claims, "."), ".")
	until, err := strconv.ParseInt(expiry, 36, 64)
	if err != nil || until != 0 && time.Now().Unix() >= until || !t.signed(token, claims, purpose) {
		return Caller{}, false
	}
	issuer, err = t.issuer(id)
	return issuer, err == nil
}

// issuer returns whom a token's id stands for.
func (t *trust) issuer(id string) (Caller, error) {
	if id == "" {
		return Caller{Name: clusterName, Role: Cluster}, nil
	}
	return t.holder(id)
}

// signed reports whether the present key or the one before it has signed a token, and has not been revoked.
func (t *trust) signed(token, claims string, purpose Purpose) bool {
	if hmac.Equal([]byte(token), []byte(sign(t.key, claims, purpose))) {
		_, err := t.holder(t.id)
		return !errors.Is(err, errLapsed)
	}
	if len(t.formerSecret) == 0 || len(t.succession) < 2 || !hmac.Equal([]byte(token), []byte(sign(t.formerSecret, claims, purpose))) {
		return false
	}
	_, err := t.holder(idOf(t.succession[1]))
	return err == nil
}

func sign(secret []byte, claims string, purpose Purpose) string {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(claims + string(purpose)))
	return claims + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
