package kafka

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/stream"
)

// Changes is the format of a topic that holds a table, as a compacted topic does: a value puts its key's row, and a tombstone deletes it.
//
// The function points to the part of a row that is its key. Make a key of several fields an embedded struct.
// A sink writes that part as the record's key, and a source sets it from the record's key.
func Changes[T, K any](rows Format[T], keys Format[K], key func(*T) *K) Format[stream.Change[T]] {
	return PerSubtask(func(s *stream.Subtask, use Use) (changes Format[stream.Change[T]]) {
		t := table[T, K]{rows: rows.For(s, use), key: key}
		use.Keys = true
		t.keys = keys.For(s, use)
		if t.rows.Decode != nil && t.keys.Decode != nil {
			changes = changes.decodingWith(func() (decoder[stream.Change[T]], error) { return t.newDecoder(), nil })
		}
		if !t.rows.keepsNoBytes() || !t.keys.keepsNoBytes() {
			changes.decoders = nil
		}
		if t.rows.Encode != nil && t.keys.Encode != nil {
			changes = changes.encodingWith(func() (encoder[stream.Change[T]], error) { return t.newEncoder(), nil })
		}
		if t.rows.topic != nil {
			return changes.WithTopic(func(c stream.Change[T]) string { return t.rows.topic(c.Row) })
		}
		return changes
	})
}

type table[T, K any] struct {
	rows Format[T]
	keys Format[K]
	key  func(*T) *K
}

func (t table[T, K]) newDecoder() decoder[stream.Change[T]] {
	decodeRow, decodeKey := t.rows.newDecoder(), t.keys.newDecoder()
	var shown kgo.Record
	return func(r *kgo.Record, c *stream.Change[T]) error {
		if r.Key == nil {
			return errors.New("it has no key, so it changes no row")
		}
		c.Deleted = r.Value == nil
		if !c.Deleted {
			if err := decodeRow(r, &c.Row); err != nil {
				return err
			}
		} else if row := reflect.ValueOf(&c.Row).Elem(); row.Kind() == reflect.Pointer {
			row.Set(reflect.New(row.Type().Elem())) // The key needs a row to be in.
		}
		var zero K
		key := t.key(&c.Row)
		*key, shown.Topic, shown.Value = zero, r.Topic, r.Key
		if err := decodeKey(&shown, key); err != nil {
			return fmt.Errorf("its key %.100q: %w", r.Key, err)
		}
		return nil
	}
}

func (t table[T, K]) newEncoder() encoder[stream.Change[T]] {
	encodeRow, encodeKey := t.rows.newEncoder(), t.keys.newEncoder()
	var held T // Otherwise each row would move to the heap.
	var shown kgo.Record
	return func(c stream.Change[T], r *kgo.Record) error {
		if !c.Deleted {
			if err := encodeRow(c.Row, r); err != nil {
				return err
			}
		}
		held, shown.Topic, shown.Value = c.Row, r.Topic, nil
		if err := encodeKey(*t.key(&held), &shown); err != nil {
			return fmt.Errorf("its key: %w", err)
		}
		r.Key = shown.Value
		return nil
	}
}

// Envelope is a change to a row, as Debezium publishes it.
type Envelope[T any] struct {
	Before *T `json:"before"`
	After  *T `json:"after"`
	// Op is "r" for a row of the first copy, and "c", "u" or "d" for one that was created, updated or deleted.
	Op string `json:"op"`
	// Payload holds the other fields, in JSON that Kafka Connect has written with its schema.
	Payload *Envelope[T] `json:"payload,omitempty" avro:"-"`
}

// Debezium is the format of changes in Debezium's envelope, such as Debezium(JSON[Envelope[Customer]]()).
//
// A source passes over the tombstone that follows a deletion. It rejects a truncation, and an update that
// leaves out a large value which the row needs. A sink writes "c" for a row that is put and "d" for one that
// is deleted. Give it a key with [Format.WithKey], so that each row's changes stay in order.
func Debezium[T any](envelopes Format[Envelope[T]]) Format[stream.Change[T]] {
	return wrapped(envelopes, func(envelopes Format[Envelope[T]]) (changes Format[stream.Change[T]]) {
		if envelopes.Decode != nil {
			changes = changes.decodingWith(func() (decoder[stream.Change[T]], error) { return unwrapping(envelopes.newDecoder()), nil })
		}
		if !envelopes.keepsNoBytes() {
			changes.decoders = nil
		}
		if envelopes.Encode != nil {
			changes = changes.encodingWith(func() (encoder[stream.Change[T]], error) { return enveloping(envelopes.newEncoder()), nil })
		}
		if envelopes.topic != nil {
			return changes.WithTopic(func(c stream.Change[T]) string { return envelopes.topic(envelopeOf(&c.Row, c.Deleted)) })
		}
		return changes
	})
}

func envelopeOf[T any](row *T, deleted bool) Envelope[T] {
	if deleted {
		return Envelope[T]{Before: row, Op: "d"}
	}
	return Envelope[T]{After: row, Op: "c"}
}

func enveloping[T any](encode encoder[Envelope[T]]) encoder[stream.Change[T]] {
	var held T
	return func(c stream.Change[T], r *kgo.Record) error {
		held = c.Row
		return encode(envelopeOf(&held, c.Deleted), r)
	}
}

// unavailable is what Debezium sends by default for a large value of PostgreSQL that an update did not change.
const unavailable = "__debezium_unavailable_value"

func unwrapping[T any](decode decoder[Envelope[T]]) decoder[stream.Change[T]] {
	var e Envelope[T]
	return func(r *kgo.Record, c *stream.Change[T]) error {
		if r.Value == nil {
			return ErrNoValue
		}
		e = Envelope[T]{}
		if err := decode(r, &e); err != nil {
			return err
		}
		if e.Payload != nil {
			e = *e.Payload
		}
		switch {
		case e.Op == "d" && e.Before != nil:
			c.Row, c.Deleted = *e.Before, true
		case e.Op == "t":
			return errors.New("the table was truncated, which no Change can say: start a new job from a new copy of the table")
		case !slices.Contains([]string{"r", "c", "u"}, e.Op) || e.After == nil:
			return fmt.Errorf("its op is %.20q, and it has no row to go with that: check that the topic holds Debezium's envelope, and not only rows", e.Op)
		case e.Op == "u" && holdsUnavailable(reflect.ValueOf(e.After)):
			return errors.New("it lacks a large value that the update did not change: set the table's REPLICA IDENTITY to FULL")
		default:
			c.Row = *e.After
		}
		return nil
	}
}

// holdsUnavailable reports whether a row has a column with Debezium's placeholder.
func holdsUnavailable(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.String:
		return v.String() == unavailable
	case reflect.Pointer, reflect.Interface:
		return holdsUnavailable(v.Elem())
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return string(v.Bytes()) == unavailable || string(v.Bytes()) == `"`+unavailable+`"`
		}
		return v.Len() == 1 && holdsUnavailable(v.Index(0))
	case reflect.Map:
		for _, value := range v.Seq2() {
			if holdsUnavailable(value) {
				return true
			}
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if holdsUnavailable(v.Field(i)) {
				return true
			}
		}
	}
	return false
}
