package task

import (
	"slices"
	"strings"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/transcript"
)

func TestPhases(t *testing.T) {
	transcript.Run(t, "testdata/phases.txt", func() transcript.Player { return &phaseStory{} })
}

// phaseStory answers each event with the phase that follows it.
type phaseStory struct {
	lifecycle lifecycle
	mail      mail
}

func (s *phaseStory) Play(verb string, args []string) string {
	l, rest := &s.lifecycle, strings.Join(args, " ")
	switch verb {
	case "task":
		*l = lifecycle{
			isSource: slices.Contains(args, "source"), newRun: slices.Contains(args, "new-run"),
			tablesAhead: strings.Count(rest, "table-ahead"), ownTables: strings.Count(rest, "own-table"),
		}
	case "open":
		l.open(rest == "after the end")
	case "complete":
		s.mail.completed++
	case "pause", "resume":
		s.mail.pause = verb == "pause"
	case "suspend", "unsuspend":
		s.mail.suspend = verb == "suspend"
	case "table-ahead-loaded":
		s.mail.tablesLoaded++
	case "own-table-loaded":
		l.ownTableLoaded()
	case "end":
		l.end()
	case "pass":
		l.passed(weirpb.Barrier_Kind(weirpb.Barrier_Kind_value[rest]))
	default:
		panic("unknown command " + verb)
	}
	l.hear(s.mail)
	return l.phase.String()
}
