package kafka

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// producer is a client that remembers which records failed. franz-go only tells each
// record's callback, and would flush and commit the others as if nothing had happened.
type producer struct {
	*client
	note func(*kgo.Record, error)

	// pending also counts records that the client turned away, which its Flush does not wait for.
	pending sync.WaitGroup

	mu       sync.Mutex
	failures failures
}

// failures are the records that failed, each with its error. A record that a
// broker refuses takes its batch with it, and what is queued for the same partition.
type failures map[*kgo.Record]error

func newProducer(c *client) *producer {
	p := &producer{client: c, failures: failures{}}
	p.note = func(r *kgo.Record, err error) {
		defer p.pending.Done()
		if err != nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.failures[r] = err
		}
	}
	return p
}

func (p *producer) produce(ctx context.Context, r *kgo.Record) {
	p.pending.Add(1)
	p.Produce(ctx, r, p.note)
}

// flush waits for all that was produced, and returns what has failed since the last flush.
func (p *producer) flush(ctx context.Context) (failures, error) {
	if err := p.Flush(ctx); err != nil {
		return nil, err
	}
	p.pending.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	failed := p.failures
	p.failures = failures{}
	return failed, nil
}

// cause returns one of the errors, a refusal if there is one, or nil.
func (f failures) cause() (cause error) {
	for _, cause = range f {
		if refused(cause) {
			break
		}
	}
	return cause
}
