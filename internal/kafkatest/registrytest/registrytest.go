// Package registrytest gives tests a schema registry that they can stop and start: franz-go's srfake, or Apicurio Registry.
package registrytest

import (
	"context"
	"encoding/binary"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// Registry is a schema registry that lasts as long as a test. Its methods fail the test on any error.
type Registry struct {
	URL string
	// Fake is nil for a real registry.
	Fake *srfake.Registry

	t      testing.TB
	down   atomic.Bool
	asked  atomic.Int64
	direct *sr.Client
}

// Start starts a fake registry on a port of its own.
func Start(t testing.TB, options ...srfake.Option) *Registry {
	fake := srfake.NewRegistry(options...)
	r := serve(t, fake.Handler())
	r.Fake = fake
	return r
}

// serve puts a server before a registry. It keeps its port through an outage, so that no other test can take that.
func serve(t testing.TB, registry http.Handler) *Registry {
	r := &Registry{t: t}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.asked.Add(1)
		if r.down.Load() {
			panic(http.ErrAbortHandler)
		}
		registry.ServeHTTP(w, request)
	}))
	t.Cleanup(front.Close)
	back := httptest.NewServer(registry)
	t.Cleanup(back.Close)
	var err error
	r.URL = front.URL
	r.direct, err = sr.NewClient(sr.URLs(back.URL), sr.HTTPClient(back.Client()))
	r.check(err)
	return r
}

func (r *Registry) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Down has the registry hang up on every request to its URL, until Up. The methods here still work meanwhile.
func (r *Registry) Down() { r.down.Store(true) }

// Up ends an outage. The registry has kept its schemas.
func (r *Registry) Up() { r.down.Store(false) }

// Requests returns how many requests have come to the URL, during outages too.
func (r *Registry) Requests() int { return int(r.asked.Load()) }

// Register registers an Avro schema, and returns the prefix of the messages that are written with it.
func (r *Registry) Register(subject, avro string) (prefix []byte) {
	r.t.Helper()
	return r.RegisterSchema(subject, sr.Schema{Schema: avro})
}

// RegisterSchema is Register for a schema of any type.
func (r *Registry) RegisterSchema(subject string, schema sr.Schema) (prefix []byte) {
	r.t.Helper()
	id, err := r.direct.RegisterSchema(context.Background(), subject, schema, -1, -1)
	r.check(err)
	return slices.Clip(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)))
}

// Split returns the schema that a message names, and the message without its prefix.
func (r *Registry) Split(message []byte) (schema sr.Schema, rest []byte) {
	r.t.Helper()
	id, rest, err := new(sr.ConfluentHeader).DecodeID(message)
	r.check(err)
	schema, err = r.direct.SchemaByID(context.Background(), id)
	r.check(err)
	return schema, rest
}
