package format

import (
	"encoding/json"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decoderOf[T any](t testing.TB, f Format[T]) func(message string) (T, error) {
	t.Helper()
	decode, err := f.NewDecoder()
	must(t, err)
	return func(message string) (record T, err error) {
		buffer := []byte(message)
		err = decode(buffer, &record)
		clear(buffer) // The record must not depend on it.
		return record, err
	}
}

// outcome is a record as package json writes it, or else the error.
func outcome[T any](record T, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	text, _ := json.Marshal(record)
	return string(text)
}

// isOutcome compares outcomes. A wanted one that starts with "error: " need only be part of the error.
func isOutcome(got, want string) bool {
	phrase, fails := strings.CutPrefix(want, "error: ")
	return got == want || fails && strings.HasPrefix(got, "error: ") && strings.Contains(got, phrase)
}

// reads checks the outcome of each message.
func reads[T any](t *testing.T, f Format[T], wanted map[string]string) {
	t.Helper()
	decode := decoderOf(t, f)
	for range 2 { // The second time, the decoder has learned what to expect.
		for message, want := range wanted {
			if got := outcome(decode(message)); !isOutcome(got, want) {
				t.Fatalf("%.200s\n gives %.300s\n and should give %s", message, got, want)
			}
		}
	}
}
