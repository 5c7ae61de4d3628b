// Package console is a sink that prints records, for a look at a stream.
package console

import (
	"fmt"

	"github.com/weirstream/weir/stream"
)

// Sink prints each record at once to standard output, as the verb %+v does. On
// a cluster, `weir logs` shows it. After a crash some records are printed again.
func Sink[T any]() stream.Sink[T] {
	return func(*stream.Subtask) func(T) error {
		return func(record T) error {
			_, err := fmt.Printf("%+v\n", record)
			return err
		}
	}
}
