package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/weirstream/weir/stream"
)

// requestTimeout bounds one try of a question to the cluster.
const requestTimeout = 15 * time.Second

// client is a subtask's franz-go client. It can tell an outage from a mistake, and gets away from a frozen broker.
type client struct {
	*kgo.Client
	login  *loginWatch
	health *brokerHealth

	reconnections reconnections

	mu sync.Mutex
	// topics holds what describe last found.
	topics map[string]knownTopic
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// connect makes a subtask's client, which the subtask must close. Call it from an OnOpen hook.
func (c Cluster) connect(s *stream.Subtask, login *stream.Login) (*client, error) {
	options := append(c.defaults(), kgo.WithLogger(logger{s.Logger().Sugar()}))
	if c.SASL != nil {
		options = append(options, kgo.SASL(c.mechanism(s)))
	}
	options = append(options, c.Options...)
	settings, err := resolve(options)
	if err != nil {
		return nil, err
	}
	dial := settings.OptValue(kgo.Dialer).(dialFunc)
	if settings.OptValue(kgo.DialTLSConfig).(*tls.Config) == tlsFromSecrets {
		dial = c.TLS.dialer(s, settings.OptValue(kgo.DialTimeout).(time.Duration))
	}
	connected, err := newClient(options, dial, login)
	if err != nil {
		return nil, err
	}
	s.Go(connected.health.watch)
	s.Go(func(ctx context.Context) error { return connected.health.report(ctx, s) })
	return connected, nil
}

// making lets one franz-go client be made at a time. Clients share the user's options, and making one writes to the list of codecs among those.
var making sync.Mutex

// clientWith makes a franz-go client with some options, and then more.
func clientWith(options, more []kgo.Opt) (*kgo.Client, error) {
	making.Lock()
	defer making.Unlock()
	return kgo.NewClient(slices.Concat(options, more)...)
}

// resolve returns a closed client that has never connected. Its OptValue tells what the options come to.
func resolve(options []kgo.Opt) (*kgo.Client, error) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	settings, err := clientWith(options, []kgo.Opt{kgo.WithContext(ended)})
	if err != nil {
		return nil, err
	}
	settings.Close()
	return settings, nil
}

// newClient makes a client whose connections, with their encryption, all come from dial.
func newClient(options []kgo.Opt, dial dialFunc, login *stream.Login) (*client, error) {
	options = slices.Concat(options, []kgo.Opt{kgo.DialTLSConfig(nil)})
	c := &client{login: &loginWatch{Login: login}, health: newBrokerHealth(options, dial), topics: map[string]knownTopic{}}
	var err error
	c.Client, err = clientWith(options, []kgo.Opt{kgo.Dialer(c.health.dial), kgo.WithHooks(c.login, &c.reconnections)})
	if err != nil {
		return nil, err
	}
	c.health.expect(c.OptValue(kgo.SeedBrokers).([]string), c.OptValue(kgo.FetchMaxWait).(time.Duration))
	return c, nil
}

// mistakeError is something that only the user can mend.
type mistakeError struct{ error }

func mistakef(format string, args ...any) error { return mistakeError{fmt.Errorf(format, args...)} }

func (m mistakeError) Unwrap() error { return m.error }

// passingAnswers are answers that the protocol calls final, although a later try or a new producer gets past them.
var passingAnswers = []error{
	kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping, kerr.UnknownProducerID,
	kerr.InvalidTxnState, kerr.TransactionAbortable, kerr.TransactionCoordinatorFenced, kerr.ConcurrentTransactions,
	kerr.OutOfOrderSequenceNumber, kerr.OperationNotAttempted, kerr.UnknownServerError, kerr.BrokerNotAvailable,
}

// final reports whether another try would only get the same error.
func final(err error) bool {
	answer, answered := errors.AsType[*kerr.Error](err)
	return is[mistakeError](err) || answered && !answer.Retriable && !isAny(err, passingAnswers)
}

// explain marks an error as retryable, unless it is final or comes from a login that has never worked. It leaves nil alone.
func (c *client) explain(err error) error {
	if err == nil || is[mistakeError](err) {
		return err
	}
	if refusal := c.login.refusal(err); refusal != nil {
		return c.login.Refused(refusal)
	}
	if final(err) {
		return err
	}
	if silent := c.health.silentBrokers(forgetAfter); silent != "" {
		err = fmt.Errorf("%w (no answer from %s)", err, silent)
	}
	return stream.Retryable(err)
}

// answerError returns the error for a code, with the broker's own words if it gave any.
func answerError(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err == nil || message == nil || *message == "" {
		return err
	}
	return fmt.Errorf("%w The broker says: %s", err, *message)
}

// errNotMentioned is for a response that leaves out what was asked about.
var errNotMentioned = errors.New("the broker did not mention it")

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func isAny(err error, targets []error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// logger passes franz-go's warnings on to the job's log.
type logger struct{ *zap.SugaredLogger }

func (logger) Level() kgo.LogLevel { return kgo.LogLevelWarn }

func (l logger) Log(_ kgo.LogLevel, message string, pairs ...any) { l.Warnw(message, pairs...) }
