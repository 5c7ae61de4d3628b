package postgres

import (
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
	lockNotAvailable = "55P03"
	noConflictTarget = "42P10"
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
	// refusalCodes begin the codes that blame a row.
	refusalCodes = []string{
		"22",    // a bad value
		"23",    // a constraint
		"44",    // a view's check
		"54000", // too large for an index
		"P0",    // raised by a trigger
	}
)

// codeOf returns the SQLSTATE of an error, which is empty unless the server sent it.
func codeOf(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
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

// refusal returns why the server refused a row, if that is what the error says.
func refusal(err error) (reason string, ok bool) {
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || !hasCode(err, refusalCodes) {
		return "", false
	}
	reason = server.Message + " (SQLSTATE " + server.Code + ")"
	if server.Detail != "" {
		reason += ": " + server.Detail
	}
	return reason, true
}
