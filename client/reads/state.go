package reads

import (
	"context"
	"fmt"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/stateread"
)

// MaxKeys is the most keys that one call of [State.GetBatch] takes.
const MaxKeys = stateread.MaxKeys

// An Option changes how a state is read.
type Option int

const (
	// Final holds each answer back until a checkpoint covers it, so that no failure can roll it back. That takes
	// about a second, or longer if the job's checkpoints do: the read asks for a checkpoint early, but the job
	// rests between two for a second, or for as long as the last took. Without it an answer comes at once, and may show
	// the work of records that a recovery then handles again, perhaps in another order.
	Final Option = iota + 1
	// DropFields lets the reader's type lack fields that are stored. Without it that is an error, as in a restore.
	DropFields
)

// State reads one keyed state of one job, which holds an R for each key. It is safe for concurrent use.
//
// Each read checks K and R against the job's types as a restore would: fields match by name, and numbers may be wider.
type State[K comparable, R any] struct {
	client    *Client
	job, name string
	final     bool
	decoder   *stateread.Decoder[K, R]
	// err says why K or R cannot be a state's type. Every read returns it.
	err error
}

// Answer is what a state holds for one key.
type Answer[R any] struct {
	// Value is the zero R unless Found is set.
	Value R
	Found bool
	// Final says that no failure can roll the answer back. It is set if the state is read with the option [Final].
	Final bool
}

// Value returns a reader of a job's value state, whose name is "operator/state".
func Value[K comparable, V any](c *Client, job, name string, options ...Option) *State[K, V] {
	return newState(c, job, name, options, stateread.Value[K, V])
}

// List returns a reader of a list state. Its elements come oldest first.
func List[K comparable, V any](c *Client, job, name string, options ...Option) *State[K, []V] {
	return newState(c, job, name, options, stateread.List[K, V])
}

// Map returns a reader of a map state.
func Map[K, MK comparable, V any](c *Client, job, name string, options ...Option) *State[K, map[MK]V] {
	return newState(c, job, name, options, stateread.Map[K, MK, V])
}

func newState[K comparable, R any](c *Client, job, name string, options []Option, newDecoder func(dropFields bool) (*stateread.Decoder[K, R], error)) *State[K, R] {
	s := &State[K, R]{client: c, job: job, name: name, final: slices.Contains(options, Final)}
	s.decoder, s.err = newDecoder(slices.Contains(options, DropFields))
	return s
}

// Get reads one key.
func (s *State[K, R]) Get(ctx context.Context, key K) (Answer[R], error) {
	answers, err := s.GetBatch(ctx, []K{key})
	if err != nil {
		return Answer[R]{}, err
	}
	return answers[0], nil
}

// GetBatch reads up to [MaxKeys] keys, and returns their answers in the same order. The keys of one subtask are
// read at one moment, but each subtask has a moment of its own.
func (s *State[K, R]) GetBatch(ctx context.Context, keys []K) ([]Answer[R], error) {
	answers, err := s.getBatch(ctx, keys)
	if err != nil {
		return nil, fmt.Errorf("read state %s of job %s: %w", s.name, s.job, err)
	}
	return answers, nil
}

func (s *State[K, R]) getBatch(ctx context.Context, keys []K) ([]Answer[R], error) {
	if s.err != nil || len(keys) == 0 {
		return nil, s.err
	}
	if len(keys) > MaxKeys {
		return nil, fmt.Errorf("%w: %d keys are over the limit of %d", ErrTooLarge, len(keys), MaxKeys)
	}
	request := &weirpb.ReadStateRequest{Job: s.job, State: s.name, Final: s.final, Keys: make([][]byte, len(keys))}
	for i, key := range keys {
		request.Keys[i] = s.decoder.Key.Append(nil, key)
	}
	response, err := s.client.read(ctx, request)
	if err != nil {
		return nil, err
	}
	if len(response.Keys) != len(keys) {
		return nil, fmt.Errorf("the answer has %d of %d keys", len(response.Keys), len(keys))
	}
	decode, err := s.decoder.For(response.Types)
	if err != nil {
		return nil, err
	}
	answers := make([]Answer[R], len(keys))
	for i, keyState := range response.Keys {
		value, err := decode(keyState.Entries)
		if err != nil {
			return nil, err
		}
		answers[i] = Answer[R]{Value: value, Found: len(keyState.Entries) > 0, Final: s.final}
	}
	return answers, nil
}
