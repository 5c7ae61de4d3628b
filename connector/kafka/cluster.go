package kafka

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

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
	// AllowCleartext lets [Plain] send the password to other machines without TLS.
	AllowCleartext bool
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
	if c.exposesPassword() {
		for _, broker := range c.brokers() {
			err := checkLoopback(broker)
			m.unless(err == nil, "%w", err)
		}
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

// checkOptions finds out what the options set, by comparing with a client that lacks them.
func (c Cluster) checkOptions() (m mistakes) {
	var values [2][]string
	for i, options := range [][]kgo.Opt{nil, c.Options} {
		settings, err := resolve(slices.Concat(c.defaults(), options))
		if err != nil {
			return mistakes{fmt.Errorf("Cluster.Brokers or Cluster.Options: %w", err)}
		}
		for _, name := range reserved {
			values[i] = append(values[i], fmt.Sprintf("%#v", settings.OptValue(name)))
		}
	}
	for i, name := range reserved {
		m.unless(values[0][i] == values[1][i], "Cluster.Options sets kgo.%s, which the connector must decide: remove it", name)
	}
	return m
}

func (c Cluster) defaults() []kgo.Opt {
	options := []kgo.Opt{
		kgo.SeedBrokers(c.brokers()...),
		kgo.ClientID("weir"),
		// Weir does the retrying, so that the job's status can say what is wrong.
		kgo.RequestRetries(2),
		// These pauses decide how soon a job goes on after an election.
		kgo.RetryBackoffFn(func(failures int) time.Duration { return time.Duration(min(failures, 5)) * 100 * time.Millisecond }),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.MetadataMaxAge(30 * time.Second),
		// A write waits for a frozen replica until the cluster drops it, which takes about 10 s.
		kgo.ProduceRequestTimeout(25 * time.Second),
		// A sink has seen its topic before it produces, so a broker that denies it is only behind.
		kgo.UnknownTopicRetries(-1),

		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		// A partition may end in a transaction's control record.
		kgo.KeepControlRecords(),
		// A partition that is resumed waits for the fetch that is under way.
		kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.FetchMaxBytes(8 << 20),
	}
	if c.TLS != nil {
		options = append(options, kgo.DialTLSConfig(tlsFromSecrets))
	}
	return options
}
