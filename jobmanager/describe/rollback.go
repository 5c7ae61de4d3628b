package describe

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
)

// shownSplits is how many splits [Rollback] names.
const shownSplits = 10

// Rollback says, in lines, what a rollback would undo and which output it would write again.
func Rollback(name string, r *weirpb.RollbackResponse) string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	back, last := r.Checkpoint.Barrier.Checkpoint, r.Last.Barrier.Checkpoint
	line("%s would go back to checkpoint %d of %s, with the binary %.6x.", name, back, UTC(r.Checkpoint.Triggered), r.BinarySha256)
	for _, point := range r.Undoes {
		line("That undoes the %s after checkpoint %d.", point.Change, point.Checkpoint.Barrier.Checkpoint)
	}
	if r.FirstAttempt > r.LastAttempt {
		line("It has not run since, so no output is written again.")
		return text.String()
	}
	attempts := fmt.Sprintf("attempts %d to %d", r.FirstAttempt, r.LastAttempt)
	if r.FirstAttempt == r.LastAttempt {
		attempts = fmt.Sprintf("attempt %d", r.LastAttempt)
	}
	line("Since then, in %s, it has come as far as checkpoint %d of %s.", attempts, last, UTC(r.Last.Triggered))
	if r.Committed < last {
		line("The output after checkpoint %d may be committed only in part.", max(r.Committed, back))
	}
	if len(r.Sinks) > 0 {
		line("No output is taken back:")
	}
	for _, sink := range r.Sinks {
		line("  %s", sinkAfterRollback(sink, back))
	}
	if len(r.Splits) > 0 {
		line("This input is read again:")
	}
	shown := r.Splits[:min(len(r.Splits), shownSplits)]
	for _, split := range shown {
		line("  source %q, %s", split.Operator, splitAgain(split))
	}
	if more := len(r.Splits) - len(shown) + int(r.MoreSplits); more > 0 {
		line("  and %d more splits", more)
	}
	return text.String()
}

func sinkAfterRollback(sink *weirpb.RollbackResponse_Sink, back uint64) string {
	name := fmt.Sprintf("sink %q", sink.Operator)
	if sink.Folder != "" {
		name += " in " + sink.Folder
	}
	if !sink.Present {
		return fmt.Sprintf("%s comes back, and gets all its output after checkpoint %d", name, back)
	}
	verb, fate := "committed", "gets that stretch again"
	if sink.WritesAtOnce {
		verb = "written"
	}
	if !sink.ComesBack {
		fate = "is then removed"
	}
	return fmt.Sprintf("%s keeps all that it has %s after checkpoint %d, and %s", name, verb, back, fate)
}

// splitAgain names a split, and the part of it that is read again. It knows a Kafka partition by the fields of its position.
func splitAgain(split *weirpb.RollbackResponse_Split) string {
	var from, to struct {
		Offset  int64
		TopicID json.RawMessage
	}
	_, _ = json.Unmarshal([]byte(split.From), &from), json.Unmarshal([]byte(split.To), &to) // Another kind of position leaves them zero.
	if from.TopicID == nil && to.TopicID == nil {
		return split.Name + ": " + stretch(split.From, split.To)
	}
	topic, index, _ := strings.Cut(split.Name, " #")
	start, end := "its start", "its end"
	if from.TopicID != nil {
		start = fmt.Sprint("offset ", from.Offset)
	}
	if to.TopicID != nil {
		end = fmt.Sprint("offset ", to.Offset)
	}
	return fmt.Sprintf("topic %s partition %s: from %s to %s", topic, cmp.Or(index, "0"), start, end)
}

// stretch says how a split's position has moved. Of a position that is an object, it shows the fields that differ.
func stretch(from, to string) string {
	var before, after map[string]json.RawMessage
	switch {
	case from == "":
		return "from its start"
	case to == "":
		return "to its end"
	case json.Unmarshal([]byte(from), &before) != nil || json.Unmarshal([]byte(to), &after) != nil:
		return fmt.Sprintf("from %s to %s", from, to)
	}
	var moves []string
	for _, field := range slices.Sorted(maps.Keys(before)) {
		if after[field] != nil && !bytes.Equal(before[field], after[field]) {
			moves = append(moves, fmt.Sprintf("%s from %s to %s", field, before[field], after[field]))
		}
	}
	return strings.Join(moves, ", ")
}
