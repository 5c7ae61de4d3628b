package postgres

import (
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weirstream/weir/stream"
)

// lasting is an error of this package's own that no retry can mend.
type lasting struct{ error }

func (l lasting) Unwrap() error { return l.error }

func fatal(err error) error { return lasting{stream.Fatal(err)} }

// SQLSTATE codes, from appendix A of PostgreSQL's manual.
const (
	// protocolViolation is what PgBouncer calls every error of its own, such as a wrong password.
	protocolViolation = "08P01"
	sequenceUsedUp    = "2200H"
	notPermitted      = "42501"
	noConflictTarget  = "42P10"
	lockNotAvailable  = "55P03"
)

var (
	// passingCodes begin the codes of trouble that ends by itself or by an operator's hand.
	passingCodes = []string{
		"08",    // connection
		"25006", // a standby, during a failover
		"25P",   // a transaction's timeouts
		"40",    // deadlock
		"53",    // no disk, memory or connections left
		"55006", // in use
		lockNotAvailable,
		"57", // shutting down, starting up or cancelled
		"58", // I/O
	}
	// refusalCodes begin the codes that may be a row's fault.
	refusalCodes = []string{
		"21",    // a key that comes twice in one statement
		"22",    // a bad value
		"23",    // a constraint
		"27",    // a row that a trigger has changed in the same statement
		"44",    // a view's check
		"54000", // too large for an index
		"P0",    // raised by a trigger
	}
)

// serverError returns nil unless the server sent the error.
func serverError(err error) *pgconn.PgError {
	server, _ := errors.AsType[*pgconn.PgError](err)
	return server
}

// codeOf returns the SQLSTATE of an error, which is empty unless the server sent it.
func codeOf(err error) string {
	if server := serverError(err); server != nil {
		return server.Code
	}
	return ""
}

func hasCode(err error, prefixes []string) bool {
	code := codeOf(err)
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(code, prefix) })
}

// passing reports whether to try again, for as long as it takes.
func passing(err error) bool {
	if _, ok := errors.AsType[lasting](err); ok {
		return false
	}
	return codeOf(err) == "" || hasCode(err, passingCodes)
}

// unreadableSecret is the error of a password that could not be read.
type unreadableSecret struct{ error }

// isRefusedLogin reports whether the server, or a pooler before it, would not let the user in, or cannot be trusted.
func isRefusedLogin(err error) bool {
	_, noSecret := errors.AsType[unreadableSecret](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return noSecret || untrusted || connecting && !passing(err) || codeOf(err) == protocolViolation
}

// isRefusal reports whether the server has refused what a statement would write.
func isRefusal(err error) bool {
	switch codeOf(err) {
	case sequenceUsedUp:
		return false
	case notPermitted:
		// Only the routine tells a row that a security policy forbids from a missing right.
		return serverError(err).Routine == "ExecWithCheckOptions"
	}
	return hasCode(err, refusalCodes)
}

func reasonOf(refusal *pgconn.PgError) string {
	reason := refusal.Message + " (SQLSTATE " + refusal.Code + ")"
	if refusal.Detail != "" {
		reason += ": " + refusal.Detail
	}
	return reason
}
