//go:build connectors

package postgres_test

import (
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/pgtest"
)

func TestAPlainPasswordIsNotSentUnderTheDefaultSSLMode(t *testing.T) {
	t.Parallel()
	own := pgtest.Start(t)
	r := newRigOn(t, own, plainTable)
	certificate := own.AskForPlainPasswordsOverTLS(t)
	url, in := strings.TrimSuffix(r.URL, "?sslmode=disable"), feedOf(rows(0, 10)...)

	r.table.URL = url
	r.start(1, in.appendTo(r.table))
	r.untilRetrying("server requested password authentication")

	r.table.URL = url + "?sslmode=verify-full"
	err := r.try(in.appendTo(r.table))
	wantError(t, err, "unknown authority")
	if failureOf(err).GetKind() != weirpb.Failure_FATAL {
		t.Errorf("a certificate that was never trusted does not fail the job at once: %v", err)
	}

	r.table.URL += "&sslrootcert=" + certificate
	r.must(r.try(in.appendTo(r.table)))
	r.expectIDs(10)
}
