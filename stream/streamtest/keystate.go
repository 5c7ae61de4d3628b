package streamtest

import (
	"context"

	"google.golang.org/grpc/status"

	"github.com/weirstream/weir/internal/stateread"
	"github.com/weirstream/weir/snapshot"
)

// ValueOf returns what a value state holds for a key after the last step, and whether it holds anything. The
// state's name is "operator/state". The test fails if there is no such state, or if its types are not V and K.
func ValueOf[V any, K comparable](j *Job, state string, key K) (value V, found bool) {
	j.t.Helper()
	return readKey(j, state, key, stateread.Value[K, V])
}

// ListOf is [ValueOf] for a list state.
func ListOf[V any, K comparable](j *Job, state string, key K) []V {
	j.t.Helper()
	list, _ := readKey(j, state, key, stateread.List[K, V])
	return list
}

// MapOf is [ValueOf] for a map state.
func MapOf[MK comparable, V any, K comparable](j *Job, state string, key K) map[MK]V {
	j.t.Helper()
	entries, _ := readKey(j, state, key, stateread.Map[K, MK, V])
	return entries
}

// readKey reads the checkpoint that the last step ended with, so it works after a crash and after the job's end too.
func readKey[K comparable, R any](j *Job, state string, key K, newDecoder func(dropFields bool) (*stateread.Decoder[K, R], error)) (result R, found bool) {
	j.t.Helper()
	check := func(err error) {
		j.t.Helper()
		if err != nil {
			j.t.Fatalf("read state %s: %s", state, status.Convert(err).Message())
		}
	}
	if j.run.Last() == nil {
		j.t.Fatalf("read state %s: the job has no state before its first step", state)
	}
	decoder, err := newDecoder(false)
	check(err)
	reader, err := snapshot.Open(context.Background(), j.storage, j.run.Last(), j.run.Dir)
	check(err)
	defer reader.Close()
	held, types, err := reader.KeyState(context.Background(), state, decoder.Key.Append(nil, key))
	check(err)
	decode, err := decoder.For(types)
	check(err)
	result, err = decode(held.Entries)
	check(err)
	return result, len(held.Entries) > 0
}
