package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weirstream/weir/connector/postgres/internal/link"
	"github.com/weirstream/weir/stream"
)

// The record is text, since jsonb refuses some of what made a row a reject.
const rejectsColumns = `rejected_at timestamptz not null default now(),
	job text not null, sink text not null, position text not null, reason text not null, record text not null`

// rejects describes the rows that were refused, in order.
func (b *batch) rejects(marker stream.Marker) []stream.Reject {
	var rejects []stream.Reject
	for _, i := range slices.Sorted(maps.Keys(b.refused)) {
		reason := strings.ToValidUTF8(strings.ReplaceAll(b.refused[i], "\x00", `\x00`), "\uFFFD")
		if b.deletes(i) {
			reason = "the row cannot be deleted: " + reason
		}
		rejects = append(rejects, stream.Reject{Position: marker.Position(i), Reason: reason, Data: b.describe(i)})
	}
	return rejects
}

// describe returns a row as a JSON object. What JSON cannot hold, such as NaN or
// text that is not UTF-8, is there as a string in Go's syntax.
func (b *batch) describe(row int) []byte {
	object := map[string]json.RawMessage{} // A nil value is written as null.
	marshal := func(_ []byte, v reflect.Value) ([]byte, error) { return json.Marshal(v.Addr().Interface()) }
	for _, binding := range b.bindingsOf(row) {
		v := b.rows.Index(row).FieldByIndex(binding.field.Index)
		text, err := guarded(v.Type(), marshal)(nil, v)
		v = reflect.Indirect(v)
		if err != nil || !utf8.Valid(text) || v.Kind() == reflect.String && !utf8.ValidString(v.String()) {
			text, _ = json.Marshal(fmt.Sprintf("%#v", v.Interface()))
		}
		object[binding.column.Name] = text
	}
	text, _ := json.Marshal(object)
	return text
}

// reject keeps rejects in their table, or else fails for the first that the job has not been told to skip.
func (w *writer) reject(ctx context.Context, rejects []stream.Reject) error {
	if len(rejects) > 0 && w.session.rejects != "" {
		return w.session.keepRejects(ctx, w.s, rejects)
	}
	for i, r := range rejects {
		r.Reason = fmt.Sprintf("%s; the row is %s", r.Reason, r.Data)
		if err := w.s.SkipOrFail(r); err != nil {
			return link.Lasting(fmt.Errorf("%d of a batch's rows cannot be written, and Table.Rejects names no table for them; the first is %w",
				len(rejects)-i, err))
		}
	}
	return nil
}

func (s *session) keepRejects(ctx context.Context, from *stream.Subtask, rejects []stream.Reject) error {
	var positions, reasons, records []string
	for _, r := range rejects {
		positions, reasons, records = append(positions, r.Position), append(reasons, r.Reason), append(records, string(r.Data))
	}
	_, err := s.conn.Exec(ctx, `insert into `+s.rejects+` (job, sink, position, reason, record)
		select $1, $2, * from unnest($3::text[], $4::text[], $5::text[])`, from.Job(), from.ID(), positions, reasons, records)
	if err != nil {
		return fmt.Errorf("write to the table of rejects, %s: %w", s.rejects, err)
	}
	return nil
}
