package cdc

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pglogrepl"

	"github.com/weirstream/weir/connector/postgres/internal/link"
)

// checkTimeline checks that the server's log is the one that was read, up to a position. A standby that is promoted
// forks the log where its own copy ends. It then writes other commits at the LSNs that the old primary had used.
func (r *replication) checkTimeline(ctx context.Context, at Position) error {
	if r.system.Timeline == at.Timeline {
		return nil
	}
	var fork pglogrepl.LSN
	if r.system.Timeline > at.Timeline {
		history, err := pglogrepl.TimelineHistory(ctx, r.conn, r.system.Timeline)
		if err != nil {
			return fmt.Errorf("read the history of timeline %d: %w", r.system.Timeline, err)
		}
		fork = forkFrom(at.Timeline, string(history.Content))
	}
	switch {
	case fork == 0:
		return link.Fatal(fmt.Errorf("the job has read timeline %d, and the server's timeline %d does not come from it: point the job at the present primary, or %s",
			at.Timeline, r.system.Timeline, startOver))
	case at.Log.after(place{LSN: fork}):
		return link.Fatal(fmt.Errorf("the server was promoted or restored at %s, but the job has read up to %s, so it may have emitted commits that the server has lost: %s",
			fork, at.Log.LSN, startOver))
	}
	return nil
}

// forkFrom returns the LSN at which a history left a timeline, or zero if it was never on it.
// A history has a line for each earlier timeline, with its number, that LSN and a reason.
func forkFrom(timeline int32, history string) pglogrepl.LSN {
	for line := range strings.Lines(history) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == strconv.Itoa(int(timeline)) {
			fork, _ := pglogrepl.ParseLSN(fields[1]) // The server has parsed it already.
			return fork
		}
	}
	return 0
}
