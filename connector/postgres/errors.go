package postgres

import (
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weirstream/weir/connector/postgres/internal/link"
)

// SQLSTATE codes, from appendix A of PostgreSQL's manual.
const (
	sequenceUsedUp   = "2200H"
	notPermitted     = "42501"
	noConflictTarget = "42P10"
	lockNotAvailable = "55P03"
)

// refusalCodes begin the codes that may be a row's fault.
var refusalCodes = []string{
	"21",    // a key that comes twice in one statement
	"22",    // a bad value
	"23",    // a constraint
	"27",    // a row that a trigger has changed in the same statement
	"44",    // a view's check
	"54000", // too large for an index
	"P0",    // raised by a trigger
}

// isRefusal reports whether the server has refused what a statement would write.
func isRefusal(err error) bool {
	switch link.CodeOf(err) {
	case sequenceUsedUp:
		return false
	case notPermitted:
		// Only the routine tells a row that a security policy forbids from a missing right.
		return link.ServerError(err).Routine == "ExecWithCheckOptions"
	}
	return link.HasCode(err, refusalCodes)
}

func reasonOf(refusal *pgconn.PgError) string {
	reason := refusal.Message + " (SQLSTATE " + refusal.Code + ")"
	if refusal.Detail != "" {
		reason += ": " + refusal.Detail
	}
	return reason
}
