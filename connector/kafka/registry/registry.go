// Package registry reads and writes Kafka's messages in the wire format of a schema registry:
// a zero byte, the id of the writer's schema in four bytes, and then the message.
//
// It speaks the API of Confluent's Schema Registry, which Apicurio, Karapace and Redpanda also have.
// The packages avro, protobuf and jsonschema below package format give the formats that it takes.
package registry

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/format/schema"
	"github.com/weirstream/weir/stream"
)

// Registry says how to reach a schema registry.
type Registry struct {
	// URL starts with http:// or https://. It may hold several, with commas between them.
	URL string
	// User and the secret Password log in with HTTP's basic scheme. The secret Token is sent as a bearer token instead.
	User            string
	Password, Token stream.Secret
	// TLS names an authority to trust in place of the system's, or a certificate for the job.
	TLS *kafka.TLS
	// AllowCleartext lets the login go to other machines over http://.
	AllowCleartext bool
}

func (r Registry) urls() []string { return strings.Fields(strings.ReplaceAll(r.URL, ",", " ")) }

func (r Registry) check() error {
	switch {
	case len(r.urls()) == 0:
		return errors.New("Registry.URL is empty")
	case (r.User == "") != (r.Password == ""):
		return errors.New("Registry needs both User and Password, or neither")
	case r.Password != "" && r.Token != "":
		return errors.New("Registry has both a Password and a Token: remove one")
	case r.TLS != nil && (r.TLS.Certificate == "") != (r.TLS.Key == ""):
		return errors.New("Registry.TLS needs both Certificate and Key, or neither")
	}
	for _, text := range r.urls() {
		// The text is not shown, since it may hold a password.
		u, err := url.Parse(text)
		switch {
		case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
			return errors.New("Registry.URL must look like https://host:8081")
		case u.User != nil:
			return errors.New("Registry.URL holds a login: give it as User and the secret Password")
		case u.Scheme == "https":
		case r.TLS != nil:
			return errors.New("Registry.TLS is set, so Registry.URL must start with https://")
		case r.Password+r.Token != "" && !r.AllowCleartext && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback():
			return fmt.Errorf("the login would go to %s in the clear: use https://, or set Registry.AllowCleartext", u.Host)
		}
	}
	return nil
}

// Option says which of the registry's schemas a topic has.
type Option func(*settings)

type settings struct {
	subject func(topic string) string
	latest  bool
}

// Subject names the subject of each topic. Without it that is TOPIC-value, or TOPIC-key for the format of keys.
func Subject(of func(topic string) string) Option { return func(s *settings) { s.subject = of } }

// UseLatest has a sink register nothing, and write with the schema that is the subject's latest when its subtask first needs one.
func UseLatest() Option { return func(s *settings) { s.latest = true } }

// Values is the format of messages that name their schema in a registry.
//
// A source reads each message by the schema that it was written with. A new job or version first checks that the latest schema
// of each topic that it names fits T, and fails if it does not. A message whose own schema does not fit, or is not in the registry, is a reject.
//
// A sink registers the format's schema, and fails if the registry finds that incompatible.
//
// While the registry is down, a subtask that needs a schema waits for it.
func Values[T any](r Registry, f schema.Format[T], options ...Option) kafka.Format[T] {
	return kafka.PerSubtask(func(s *stream.Subtask, use kafka.Use) kafka.Format[T] {
		c := &coding[T]{client: newClient(r, s), format: f}
		c.subject = func(topic string) string { return topic + "-value" }
		if use.Keys {
			c.subject = func(topic string) string { return topic + "-key" }
		}
		for _, option := range options {
			option(&c.settings)
		}
		if err := errors.Join(r.check(), c.setUp(use)); err != nil {
			s.Refuse(fmt.Errorf("schema registry: %w", err))
		}
		return kafka.ValuesByTopic(func(topic string) format.Format[T] {
			return format.Format[T]{
				NewDecoder: func() (format.Decoder[T], error) { return c.newDecoder(), nil },
				NewEncoder: func() (format.Encoder[T], error) { return c.newEncoder(topic), nil },
			}
		})
	})
}
