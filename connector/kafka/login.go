package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weirstream/weir/stream"
)

// Secrets are read for each connection, so that a job takes up a new password or certificate without a restart.

// secretError says that a secret is missing, or does not hold what it should.
type secretError struct{ error }

func (e secretError) Unwrap() error { return e.error }

// tlsFromSecrets stands for [Cluster.TLS] among a client's options, until its dialer takes that place.
// So franz-go still refuses a kgo.Dialer beside it, which would turn the encryption off.
var tlsFromSecrets = &tls.Config{}

func (t *TLS) dialer(s *stream.Subtask, timeout time.Duration) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		config, err := t.Config(s)
		if err != nil {
			return nil, secretError{err}
		}
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: timeout}, Config: config}
		return dialer.DialContext(ctx, network, address)
	}
}

// Config reads the secrets, and returns the settings for a connection.
func (t *TLS) Config(s *stream.Subtask) (*tls.Config, error) {
	config := &tls.Config{}
	if t.CA != "" {
		pem, err := t.CA.Read(s)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(pem)) {
			return nil, fmt.Errorf("secret %q holds no certificate in PEM", t.CA)
		}
	}
	if t.Certificate != "" {
		certificate, certificateErr := t.Certificate.Read(s)
		key, keyErr := t.Key.Read(s)
		if err := errors.Join(certificateErr, keyErr); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		if err != nil {
			return nil, fmt.Errorf("secrets %q and %q: %w", t.Certificate, t.Key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (l *SASL) password(s *stream.Subtask) (string, error) {
	password, err := l.Password.Read(s)
	if err != nil {
		return "", secretError{err}
	}
	if password == "" {
		return "", secretError{fmt.Errorf("secret %q is empty", l.Password)}
	}
	return password, nil
}

func (c Cluster) mechanism(s *stream.Subtask) sasl.Mechanism {
	scramAuth := func(context.Context) (scram.Auth, error) {
		password, err := c.SASL.password(s)
		return scram.Auth{User: c.SASL.User, Pass: password}, err
	}
	switch c.SASL.Mechanism {
	case ScramSHA256:
		return scram.Sha256(scramAuth)
	case ScramSHA512:
		return scram.Sha512(scramAuth)
	}
	mechanism := plain.Plain(func(context.Context) (plain.Auth, error) {
		password, err := c.SASL.password(s)
		return plain.Auth{User: c.SASL.User, Pass: password}, err
	})
	if c.exposesPassword() {
		return loopbackOnly{mechanism}
	}
	return mechanism
}

// exposesPassword reports whether a login would send the password in the clear, without the user's consent.
func (c Cluster) exposesPassword() bool {
	if c.SASL == nil || c.SASL.Mechanism != Plain || c.SASL.AllowCleartext || c.TLS != nil {
		return false
	}
	settings, err := resolve(c.Options)
	return err != nil || settings.OptValue(kgo.DialTLSConfig).(*tls.Config) == nil
}

// loopbackOnly logs in only to brokers on this machine. A broker there may name others that are not.
type loopbackOnly struct{ sasl.Mechanism }

func (m loopbackOnly) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	if err := checkLoopback(address); err != nil {
		return nil, nil, err
	}
	return m.Mechanism.Authenticate(ctx, address)
}

func checkLoopback(address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = address // The port may be left out.
	}
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		return nil
	}
	return mistakef("the mechanism Plain would send the password to %s in the clear: set Cluster.TLS, use SCRAM, or set SASL.AllowCleartext", address)
}

// loginWatch learns from a client's traffic whether its login works.
type loginWatch struct {
	*stream.Login
	// hangUps counts how often in a row a broker has answered a login by hanging up, as some do for a wrong password.
	hangUps atomic.Int32
}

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
		if err == nil {
			w.Worked()
		}
	}
}

// refusal returns the error with advice if it comes from the job's credentials or the brokers' certificates, and otherwise nil.
func (w *loginWatch) refusal(err error) error {
	switch {
	case is[secretError](err):
		return err
	case errors.Is(err, kerr.SaslAuthenticationFailed) || w.hangUps.Load() >= 2:
		return fmt.Errorf("the broker refused the login: check the mechanism, user and password in Cluster.SASL: %w", err)
	case is[*tls.CertificateVerificationError](err) || is[tls.RecordHeaderError](err) || isTLSAlert(err):
		return fmt.Errorf("no secure connection to the broker: check Cluster.TLS: %w", err)
	}
	return nil
}

// isTLSAlert reports whether the broker ended the handshake, as it does for a certificate that it does not accept.
func isTLSAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}
