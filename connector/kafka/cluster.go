package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weirstream/weir/stream"
)

// Cluster says how to reach Kafka.
type Cluster struct {
	// Brokers are addresses, as host:port. One string may hold several, with commas between them.
	Brokers []string
	// TLS turns encryption on. An empty one trusts the system's authorities.
	TLS *TLS
	// SASL logs in.
	SASL *SASL
	// Options go to every franz-go client. Those that would break a guarantee are refused.
	Options []kgo.Opt
}

// TLS names the secrets of an encrypted connection, each in PEM.
type TLS struct {
	// CA is trusted in place of the system's authorities.
	CA stream.Secret
	// Certificate and Key identify the job, where the brokers ask for that.
	Certificate, Key stream.Secret
}

// SASL is a login.
type SASL struct {
	Mechanism Mechanism
	User      string
	Password  stream.Secret
}

// Mechanism is a SASL mechanism.
type Mechanism string

// The mechanisms. For any other, put kgo.SASL in [Cluster.Options].
const (
	Plain       Mechanism = "PLAIN"
	ScramSHA256 Mechanism = "SCRAM-SHA-256"
	ScramSHA512 Mechanism = "SCRAM-SHA-512"
)

func (c Cluster) brokers() []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(c.Brokers, " "), ",", " "))
}

// mistakes gathers what is wrong with a connector's settings.
type mistakes []error

func (m *mistakes) unless(good bool, format string, args ...any) {
	if !good {
		*m = append(*m, fmt.Errorf(format, args...))
	}
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func (m *mistakes) checkTopic(setting, name string) {
	m.unless(topicName.MatchString(name), "%s is %q: a topic's name has 1 to 249 letters, digits, dots, dashes and underscores", setting, name)
}

func (m mistakes) report(s *stream.Subtask) {
	for _, err := range m {
		s.Refuse(fmt.Errorf("kafka: %w", err))
	}
}

func (c Cluster) check() (m mistakes) {
	m.unless(len(c.brokers()) > 0, "Cluster.Brokers is empty")
	for _, broker := range c.brokers() {
		m.unless(!strings.Contains(broker, "/"), "Cluster.Brokers holds a URL: give host:port")
	}
	if c.TLS != nil {
		m.unless((c.TLS.Certificate == "") == (c.TLS.Key == ""), "Cluster.TLS needs both Certificate and Key, or neither")
	}
	if login := c.SASL; login != nil {
		known := []Mechanism{Plain, ScramSHA256, ScramSHA512}
		m.unless(slices.Contains(known, login.Mechanism), "Cluster.SASL.Mechanism is %q: use one of %q", login.Mechanism, known)
		m.unless(login.User != "", "Cluster.SASL.User is empty")
		m.unless(login.Password != "", "Cluster.SASL.Password is empty: name the secret that holds it")
	}
	if len(m) == 0 {
		return c.checkOptions()
	}
	return m
}

// reserved are the client options that the guarantees rest on.
var reserved = []string{
	"ConsumerGroup", "ShareGroup", "ConsumeTopics", "ConsumePartitions", "ConsumeRegex",
	"ConsumeStartOffset", "ConsumeResetOffset", "FetchIsolationLevel", "KeepRetryableFetchErrors",
	"TransactionalID", "DisableIdempotentWrite", "RequiredAcks", "ManualFlushing",
	"DefaultProduceTopicAlways", "AllowAutoTopicCreation",
}

// checkOptions finds out what the options set, from clients that can never connect.
func (c Cluster) checkOptions() (m mistakes) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	var values [2][]string
	for i, options := range [][]kgo.Opt{nil, c.Options} {
		client, err := kgo.NewClient(slices.Concat(c.defaults(), options, []kgo.Opt{kgo.WithContext(ended)})...)
		if err != nil {
			return mistakes{fmt.Errorf("Cluster.Brokers or Cluster.Options: %w", err)}
		}
		for _, name := range reserved {
			values[i] = append(values[i], fmt.Sprintf("%#v", client.OptValue(name)))
		}
		client.Close()
	}
	for i, name := range reserved {
		m.unless(values[0][i] == values[1][i], "Cluster.Options sets kgo.%s, which the connector must decide: remove it", name)
	}
	return m
}

func (c Cluster) defaults() []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(c.brokers()...),
		kgo.ClientID("weir"),
		// Weir does the retrying, so that the job's status can say what is wrong.
		kgo.RequestRetries(2),
		kgo.MetadataMinAge(250 * time.Millisecond),

		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		// A partition may end in a transaction's control record.
		kgo.KeepControlRecords(),
		// A partition that is resumed waits for the fetch that is under way.
		kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.FetchMaxBytes(8 << 20),
	}
}

// options reads the secrets, and returns what every client of the subtask is made with.
func (c Cluster) options(s *stream.Subtask) ([]kgo.Opt, error) {
	options := append(c.defaults(), kgo.WithLogger(logger{s.Logger().Sugar()}))
	if c.TLS != nil {
		config, err := c.TLS.config(s)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if c.SASL != nil {
		mechanism, err := c.SASL.mechanism(s)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	return append(options, c.Options...), nil
}

func (t *TLS) config(s *stream.Subtask) (*tls.Config, error) {
	config := &tls.Config{}
	if t.CA != "" {
		pem, err := t.CA.Read(s)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(pem)) {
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

func (l *SASL) mechanism(s *stream.Subtask) (sasl.Mechanism, error) {
	password, err := l.Password.Read(s)
	if err != nil {
		return nil, err
	}
	if password == "" {
		return nil, fmt.Errorf("secret %q is empty", l.Password)
	}
	switch l.Mechanism {
	case ScramSHA256:
		return scram.Auth{User: l.User, Pass: password}.AsSha256Mechanism(), nil
	case ScramSHA512:
		return scram.Auth{User: l.User, Pass: password}.AsSha512Mechanism(), nil
	default:
		return plain.Auth{User: l.User, Pass: password}.AsMechanism(), nil
	}
}
