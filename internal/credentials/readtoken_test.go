package credentials

import (
	"crypto/tls"
	"errors"
	"strings"
	"testing"
	"time"
)

func TestAReadTokenDoesNothingElse(t *testing.T) {
	ours, err1 := Generate()
	theirs, err2 := Generate()
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	later := time.Now().Add(time.Hour)
	token := ours.ReadToken(Caller{}, "shop", later)
	signed, _, _ := strings.Cut(token, pinSeparator)
	if !ours.AcceptsRead("shop", token) || !ours.AcceptsRead("shop", ours.ReadToken(Caller{}, "", later)) {
		t.Error("a good token is refused")
	}
	for what, accepted := range map[string]bool{
		"for another job":          ours.AcceptsRead("bank", token),
		"for every job":            ours.AcceptsRead("", token),
		"by another cluster":       theirs.AcceptsRead("shop", token),
		"after its expiry":         ours.AcceptsRead("shop", ours.ReadToken(Caller{}, "shop", time.Now().Add(-time.Hour))),
		"by the dashboard":         accepts(ours, Dashboard, signed) || accepts(ours, Metrics, signed),
		"though it is for metrics": ours.AcceptsRead("shop", ours.Token(Caller{}, Metrics, later)),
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
