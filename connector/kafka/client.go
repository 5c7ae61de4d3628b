package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/weirstream/weir/stream"
)

// requestTimeout bounds one try of a question to the cluster.
const requestTimeout = 15 * time.Second

// client is a franz-go client that can tell an outage from a mistake.
type client struct {
	*kgo.Client
	login *loginWatch
}

func newClient(options []kgo.Opt, more ...kgo.Opt) (*client, error) {
	login := &loginWatch{}
	inner, err := kgo.NewClient(slices.Concat(options, more, []kgo.Opt{kgo.WithHooks(login)})...)
	if err != nil {
		return nil, err
	}
	return &client{inner, login}, nil
}

// loginWatch counts how often in a row a broker has answered a login by hanging up, as some do for a wrong password.
type loginWatch struct{ hangUps atomic.Int32 }

// OnBrokerRead implements [kgo.HookBrokerRead].
func (w *loginWatch) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	switch kmsg.Key(key) {
	case kmsg.ApiVersions, kmsg.SASLHandshake:
	case kmsg.SASLAuthenticate:
		if errors.Is(err, io.EOF) {
			w.hangUps.Add(1)
		}
	default:
		w.hangUps.Store(0)
	}
}

// mistakeError is something that only the user can mend.
type mistakeError struct{ error }

func mistakef(format string, args ...any) error { return mistakeError{fmt.Errorf(format, args...)} }

func (m mistakeError) Unwrap() error { return m.error }

// startOver are errors that end a producer, and that a new one does not have.
var startOver = []error{
	kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping, kerr.UnknownProducerID,
	kerr.InvalidTxnState, kerr.TransactionAbortable, kerr.TransactionCoordinatorFenced, kerr.ConcurrentTransactions,
	kerr.OutOfOrderSequenceNumber, kerr.OperationNotAttempted, kerr.UnknownServerError, kerr.BrokerNotAvailable,
}

// explain marks an error as retryable, unless it is a final answer. It leaves nil alone.
func (c *client) explain(err error) error {
	if err == nil {
		return nil
	}
	answer, answered := errors.AsType[*kerr.Error](err)
	switch {
	case is[mistakeError](err):
		return err
	case errors.Is(err, kerr.SaslAuthenticationFailed) || c.login.hangUps.Load() >= 2:
		return fmt.Errorf("the broker refused the login: check the mechanism, user and password in Cluster.SASL: %w", err)
	case is[*tls.CertificateVerificationError](err) || is[tls.RecordHeaderError](err) || isTLSAlert(err):
		return fmt.Errorf("no secure connection to the broker: check Cluster.TLS: %w", err)
	case answered && !answer.Retriable && !isAny(err, startOver):
		return err
	}
	return stream.Retryable(err)
}

// isTLSAlert reports whether the broker ended the handshake, as it does for a certificate that it does not accept.
func isTLSAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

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
