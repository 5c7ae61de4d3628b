package link

import (
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weirstream/weir/stream"
)

// Judge marks an error with what must become of the job: trouble that may pass is retried, and the login decides about a refusal.
func Judge(login *stream.Login, err error) error {
	switch {
	case isRefusedLogin(err):
		return login.Refused(err)
	case Passing(err):
		return stream.Retryable(err)
	}
	return err
}

// lasting is an error of the connector's own that no retry can mend.
type lasting struct{ error }

func (l lasting) Unwrap() error { return l.error }

// Lasting keeps [Judge] from taking an error for a broken connection.
func Lasting(err error) error { return lasting{err} }

// Fatal marks an error that fails the job at once.
func Fatal(err error) error { return lasting{stream.Fatal(err)} }

// protocolViolation is what PgBouncer calls every error of its own, such as a wrong password.
const protocolViolation = "08P01"

// passingCodes begin the codes of trouble that ends by itself or by an operator's hand.
var passingCodes = []string{
	"08",    // connection
	"25006", // a standby, during a failover
	"25P",   // a transaction's timeouts
	"40",    // deadlock
	"53",    // no disk, memory or connections left
	"55006", // in use
	"55P03", // a lock that is taken
	"57",    // shutting down, starting up or cancelled
	"58",    // I/O
}

// ServerError returns nil unless the server sent the error.
func ServerError(err error) *pgconn.PgError {
	server, _ := errors.AsType[*pgconn.PgError](err)
	return server
}

// CodeOf returns the SQLSTATE of an error, which is empty unless the server sent it.
func CodeOf(err error) string {
	if server := ServerError(err); server != nil {
		return server.Code
	}
	return ""
}

// HasCode reports whether the SQLSTATE of an error begins with one of the prefixes.
func HasCode(err error, prefixes []string) bool {
	code := CodeOf(err)
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(code, prefix) })
}

// Passing reports whether to try again, for as long as it takes.
func Passing(err error) bool {
	if _, ok := errors.AsType[lasting](err); ok {
		return false
	}
	return CodeOf(err) == "" || HasCode(err, passingCodes)
}

// unreadableSecret is the error of a password that could not be read.
type unreadableSecret struct{ error }

// isRefusedLogin reports whether the server, or a pooler before it, would not let the user in, or cannot be trusted.
func isRefusedLogin(err error) bool {
	_, noSecret := errors.AsType[unreadableSecret](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return noSecret || untrusted || connecting && !Passing(err) || CodeOf(err) == protocolViolation
}
