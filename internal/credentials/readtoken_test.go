package credentials

import (
	"crypto/tls"
	"errors"
	"strings"
	"testing"
	"time"
)

func acceptsRead(c *Credentials, job, token string) bool {
	_, ok := c.ReadIssuer(job, token)
	return ok
}

func TestAReadTokenDoesNothingElse(t *testing.T) {
	ours, err1 := Generate()
	theirs, err2 := Generate()
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	later := time.Now().Add(time.Hour)
	token := ours.ReadToken(Caller{}, "shop", later)
	signed, _, _ := strings.Cut(token, pinSeparator)
	if !acceptsRead(ours, "shop", token) || !acceptsRead(ours, "shop", ours.ReadToken(Caller{}, "", later)) {
		t.Error("a good token is refused")
	}
	for what, accepted := range map[string]bool{
		"for another job":          acceptsRead(ours, "bank", token),
		"for every job":            acceptsRead(ours, "", token),
		"by another cluster":       acceptsRead(theirs, "shop", token),
		"after its expiry":         acceptsRead(ours, "shop", ours.ReadToken(Caller{}, "shop", time.Now().Add(-time.Hour))),
		"by the dashboard":         accepts(ours, Dashboard, signed) || accepts(ours, Metrics, signed),
		"though it is for metrics": acceptsRead(ours, "shop", ours.Token(Caller{}, Metrics, later)),
	} {
		if accepted {
			t.Errorf("a token is accepted %s", what)
		}
	}
	config, err := ReadClientTLS(token)
	if err != nil {
		t.Fatal(err)
	}
	for server, want := range map[*Credentials]error{ours: nil, theirs: ErrOtherServer} {
		if err := config.VerifyConnection(tls.ConnectionState{PeerCertificates: server.trust.Load().chain}); !errors.Is(err, want) {
			t.Errorf("the check of a server gives %v, want %v", err, want)
		}
	}
}
