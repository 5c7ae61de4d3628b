package streamtest

import (
	"cmp"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/snapshot"
)

// SetState is a step that gives a key a value in the state named "operator/state", as `weir state set` does. The
// value of a list is a slice, and that of a timer is a [time.Time]. If the key or the value does not fit the state,
// SetState returns the refusal and changes nothing.
func SetState[K comparable, V any](j *Job, state string, key K, value V) error {
	j.t.Helper()
	target, keyErr := targetOf(state, key)
	text, err := valueJSON(value)
	return j.edit("SetState("+state+")", cmp.Or(keyErr, err), func(d *snapshot.Draft) error { return d.Set(j.t.Context(), target, text) })
}

// SetMapEntry is [SetState] for one entry of a map.
func SetMapEntry[K, M comparable, V any](j *Job, state string, key K, mapKey M, value V) error {
	j.t.Helper()
	target, keyErr := targetOf(state, key)
	entry, mapKeyErr := targetOf(state, mapKey)
	target.MapKey = &entry.Key
	text, err := valueJSON(value)
	return j.edit("SetMapEntry("+state+")", cmp.Or(keyErr, mapKeyErr, err), func(d *snapshot.Draft) error { return d.Set(j.t.Context(), target, text) })
}

// DeleteState is a step that removes what a key holds in a state, or in all of an operator's, as `weir state delete` does.
func DeleteState[K comparable](j *Job, state string, key K) error {
	j.t.Helper()
	target, err := targetOf(state, key)
	return j.edit("DeleteState("+state+")", err, func(d *snapshot.Draft) error { return d.Delete(j.t.Context(), target) })
}

// Erase is a step that removes a key from every state that has such keys, as `weir erase` does.
func Erase[K comparable](j *Job, key K) error {
	j.t.Helper()
	target, err := targetOf("", key)
	return j.edit("Erase()", err, func(d *snapshot.Draft) error { return d.Erase(j.t.Context(), target) })
}

func targetOf[K comparable](state string, key K) (snapshot.Target, error) {
	keys, err := codec.KeyFor[K]()
	if err != nil {
		return snapshot.Target{}, err
	}
	text, err := keys.Schema().AppendKeyJSON(nil, keys.Append(nil, key))
	return snapshot.Target{State: state, Key: string(text), JSON: true}, err
}

func valueJSON[V any](value V) (string, error) {
	values, err := codec.For[V]()
	if err != nil {
		return "", err
	}
	encoded, err := values.Append(nil, &value)
	if err != nil {
		return "", err
	}
	text, err := values.Schema().AppendExactJSON(nil, encoded)
	return string(text), err
}

// edit changes the last step's checkpoint and restarts the job from the result, unless the change could not be encoded.
func (j *Job) edit(what string, unencodable error, change func(*snapshot.Draft) error) error {
	j.t.Helper()
	if unencodable != nil {
		return unencodable
	}
	if j.run.Last() == nil || j.run.OnTrial() {
		j.mustStep(what, weirpb.Barrier_SETTLED, func() {}) // This version of the job has yet to store its state.
	}
	ctx := j.t.Context()
	r, err := snapshot.Open(ctx, j.storage, j.run.Last(), j.t.TempDir())
	if err != nil {
		return err
	}
	defer r.Close()
	draft := r.NewDraft()
	if err := change(draft); err != nil {
		return err
	}
	edit, err := draft.Finish(ctx)
	if err != nil {
		return err
	}
	j.kill()
	err = j.run.Rewrite(func(id uint64, manifest string) (*weirpb.Completed, error) {
		written, _, err := r.WriteCheckpoint(ctx, edit, snapshot.NextCheckpoint{ID: id, Manifest: manifest, Committed: true, Now: j.Now()})
		return written, err
	})
	if err == nil {
		j.mustStep(what, weirpb.Barrier_SETTLED, func() {})
	}
	return err
}
