//go:build connectors

package kafka_test

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/internal/kafkatest/apache"
)

// TestOnAGuardedBroker shares one real broker among the tests that need its logins, ACLs, quotas, clocks or files.
func TestOnAGuardedBroker(t *testing.T) {
	t.Parallel()
	broker, brokerKey := selfSigned(t)
	job, jobKey := selfSigned(t)
	oneLine := strings.NewReplacer("\n", " ").Replace
	const scramModule = ".sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;"
	shared := kafkatest.StartApache(t, apache.Options{Listeners: []apache.Protocol{apache.SASL, apache.TLS}, Settings: []string{
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users=User:ANONYMOUS;User:CN=weir",
		"sasl.enabled.mechanisms=SCRAM-SHA-256",
		"listener.name.sasl_plaintext.scram-sha-256" + scramModule,
		"connections.max.reauth.ms=2000",

		"ssl.client.auth=required", "ssl.keystore.type=PEM", "ssl.truststore.type=PEM",
		"ssl.keystore.key=" + oneLine(brokerKey), "ssl.keystore.certificate.chain=" + oneLine(broker), "ssl.truststore.certificates=" + oneLine(job),

		"transactional.id.expiration.ms=3000", "transaction.remove.expired.transaction.cleanup.interval.ms=500",
		"producer.id.expiration.ms=3000", "producer.id.expiration.check.interval.ms=500",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms=200", "quota.window.num=2",
	}})
	start := func(t *testing.T) *rig {
		r := newRig(t, shared.For(t, shared.Brokers))
		r.run.SecretsDir = t.TempDir()
		return r
	}
	t.Run("together", func(t *testing.T) {
		for name, test := range map[string]func(*rig){
			"a password is changed":   passwordIsChanged,
			"a quota":                 quotaOutlastsTheTransactionTimeout,
			"the producer id expires": producerIDExpires,
			"a record is refused":     brokerRefusesARecord,
			"TLS": func(r *rig) {
				for name, contents := range map[string]string{"ca": broker, "certificate": job, "key": jobKey} {
					r.setSecret(name, contents)
				}
				mutualTLS(r, job)
			},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(start(t))
			})
		}
		for _, missing := range append([]permission{{}}, permissions...) {
			t.Run(fmt.Sprint("ACLs without ", missing), func(t *testing.T) {
				t.Parallel()
				permissionIsMissing(start(t), missing)
			})
		}
	})
	t.Run("the log is truncated", func(t *testing.T) { logIsTruncated(start(t)) })
}

// settle waits until the broker has applied all changes so far. It applies them in order, and has finished one when it shows the next.
func (r *rig) settle() {
	r.Topic(1)
	r.Topic(1)
}

func (r *rig) setPassword(user, password string) {
	r.Helper()
	const iterations, scramSHA256 = 4096, 1
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	r.check(err)
	request := kmsg.NewPtrAlterUserSCRAMCredentialsRequest()
	request.Upsertions = []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{Name: user, Mechanism: scramSHA256, Iterations: iterations, Salt: salt, SaltedPassword: salted}}
	r.check(kerr.ErrorForCode(kafkatest.Ask[*kmsg.AlterUserSCRAMCredentialsResponse](r.Cluster, request).Results[0].ErrorCode))
}

// permission is a cell of the table of ACLs in docs/guides/kafka.md.
type permission struct {
	operation kmsg.ACLOperation
	on        string
}

var permissions = []permission{
	{kmsg.ACLOperationRead, "input"}, {kmsg.ACLOperationRead, "group"}, {kmsg.ACLOperationDescribe, "starting group"},
	{kmsg.ACLOperationWrite, "output"}, {kmsg.ACLOperationWrite, "transactional ids"},
	{kmsg.ACLOperationRead, "markers"}, {kmsg.ACLOperationWrite, "markers"}, {kmsg.ACLOperationDescribeConfigs, "markers"}, {kmsg.ACLOperationCreate, "markers"},
}

// account is the settings of a job that logs in as a user of its own, and copies one topic to another.
type account struct {
	user string
	in   kafka.Input
	out  kafka.Output
}

func (r *rig) openAccount(granted []permission, values ...string) account {
	user := kafkatest.Name()
	c := kafka.Cluster{Brokers: r.Apache.Addresses(apache.SASL), SASL: &kafka.SASL{Mechanism: kafka.ScramSHA256, User: user, Password: "password"}}
	a := account{user,
		kafka.Input{Cluster: c, Topics: []string{r.filled(1, values...)}, Group: user + "-group", Start: kafka.Committed(user + "-start")},
		kafka.Output{Cluster: c, Topic: r.Topic(1), Markers: user + "-markers"},
	}
	resources := map[string]kmsg.CreateACLsRequestCreation{
		"input":             {ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: a.in.Topics[0]},
		"output":            {ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: a.out.Topic},
		"markers":           {ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: a.out.Markers},
		"group":             {ResourceType: kmsg.ACLResourceTypeGroup, ResourceName: a.in.Group},
		"starting group":    {ResourceType: kmsg.ACLResourceTypeGroup, ResourceName: user + "-start"},
		"transactional ids": {ResourceType: kmsg.ACLResourceTypeTransactionalId, ResourceName: a.out.Markers},
	}
	request := kmsg.NewPtrCreateACLsRequest()
	for _, p := range granted {
		acl := resources[p.on]
		acl.ResourcePatternType, acl.Operation, acl.PermissionType = kmsg.ACLResourcePatternTypePrefixed, p.operation, kmsg.ACLPermissionTypeAllow
		acl.Principal, acl.Host = "User:"+user, "*"
		request.Creations = append(request.Creations, acl)
	}
	for _, result := range kafkatest.Ask[*kmsg.CreateACLsResponse](r.Cluster, request).Results {
		r.check(kerr.ErrorForCode(result.ErrorCode))
	}
	r.setPassword(user, "first")
	r.setSecret("password", "first")
	r.settle()
	return a
}

func permissionIsMissing(r *rig, missing permission) {
	a := r.openAccount(slices.DeleteFunc(slices.Clone(permissions), func(p permission) bool { return p == missing }), "a")
	a.in.End = kafka.Latest()
	r.write(1, a.in, kafka.Sink(a.out, text))
	// The group's offsets are only for monitors.
	if missing != (permission{}) && missing.on != "group" {
		r.fails("AUTHORIZATION_FAILED")
		same(r, r.Values(a.out.Topic))
		return
	}
	r.finish()
	r.holds(a.out.Topic, "a")
}

func passwordIsChanged(r *rig) {
	a := r.openAccount(permissions, "a")
	passed := r.write(1, a.in, kafka.Sink(a.out, text))
	r.until("a has passed", passed.has(1))
	r.checkpoint()
	r.ProduceValues(a.in.Topics[0], "b")
	r.until("b has passed", passed.has(2))

	// The broker has every connection log in again within 2 s.
	r.setPassword(a.user, "second")
	r.untilTrouble("SASL_AUTHENTICATION_FAILED")
	committed := make(chan error, 1)
	go func() { committed <- r.attempt.Checkpoint(weirpb.Barrier_SETTLED) }()
	r.until("the commit is refused or made", func() bool {
		return len(committed) > 0 || strings.Contains(fmt.Sprint(r.attempt.Stats().GetTroubles()), "commit checkpoint")
	})
	r.setSecret("password", "second")
	r.check(<-committed)

	r.crash()
	r.setPassword(a.user, "third")
	r.settle()
	r.ProduceValues(a.in.Topics[0], "c")
	passed = r.write(1, a.in, kafka.Sink(a.out, text))
	r.untilTrouble("refused the login")
	r.setSecret("password", "third")
	r.until("c has passed", passed.has(1))
	r.checkpoint()
	r.holds(a.out.Topic, "a", "b", "c")

	newRun := newRig(r.TB, r.Cluster)
	newRun.run.SecretsDir = r.TempDir()
	newRun.setSecret("password", "first")
	newRun.write(1, a.in, kafka.Sink(a.out, text))
	newRun.fails("refused the login")
}

// throttles counts how often a broker has told a client to slow down.
type throttles struct{ atomic.Int32 }

func (t *throttles) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) { t.Add(1) }

func quotaOutlastsTheTransactionTimeout(r *rig) {
	values := make([]string, 800)
	for i := range values {
		values[i] = fmt.Sprintf("%01000d", i)
	}
	in, out, client := r.bounded(r.filled(1, values...)), r.Topic(1), kafkatest.Name()
	request := kmsg.NewPtrAlterClientQuotasRequest()
	request.Entries = []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: &client}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 100_000}, {Key: "consumer_byte_rate", Value: 100_000}},
	}}
	r.check(kerr.ErrorForCode(kafkatest.Ask[*kmsg.AlterClientQuotasResponse](r.Cluster, request).Entries[0].ErrorCode))
	r.settle()

	// The batch needs at least 3 s, even if the broker allows a burst. So the second try fails too, and the trouble lasts long enough to be seen.
	var throttled throttles
	in.Cluster = r.cluster(kgo.ClientID(client))
	r.write(1, in, kafka.Sink(r.output(out, kgo.ClientID(client), kgo.WithHooks(&throttled), uncompressed,
		kgo.ProducerBatchMaxBytes(20_000), kgo.TransactionTimeout(time.Second)), text))
	r.untilTrouble("took longer than its timeout")
	r.finish()
	r.holds(out, values...)
	if throttled.Load() == 0 {
		r.Error("the quota never applied")
	}
}

func producerIDExpires(r *rig) {
	in, out := r.Topic(1), r.Topic(1)
	passed := r.write(1, r.endless(in), kafka.Sink(r.output(out), text))
	for i, value := range []string{"a", "b"} {
		r.ProduceValues(in, value)
		r.until("it is staged", passed.has(i+1))
		r.checkpoint()
		r.until("the broker has forgotten the transactional id and the producer", func() bool {
			producers := kmsg.NewPtrDescribeProducersRequest()
			producers.Topics = []kmsg.DescribeProducersRequestTopic{{Topic: out, Partitions: []int32{0}}}
			return len(kafkatest.Ask[*kmsg.DescribeProducersResponse](r.Cluster, producers).Topics[0].Partitions[0].ActiveProducers) == 0 &&
				!slices.ContainsFunc(kafkatest.Ask[*kmsg.ListTransactionsResponse](r.Cluster, kmsg.NewPtrListTransactionsRequest()).TransactionStates,
					func(t kmsg.ListTransactionsResponseTransactionState) bool {
						return strings.Contains(t.TransactionalID, out)
					})
		})
	}
	r.write(1, r.bounded(in), kafka.Sink(r.output(out), text))
	r.finish()
	r.holds(out, "a", "b")
}

func brokerRefusesARecord(r *rig) {
	in, out := r.filled(1, numbers(0, 50)...), r.Topic(2, "message.timestamp.before.max.ms=3600000")
	format := kafka.Format[string]{Encode: func(value string, record *kgo.Record) error {
		record.Value = []byte(value)
		if value == "37" {
			record.Timestamp = time.Unix(1, 0)
		}
		return nil
	}}
	r.write(1, r.bounded(in), kafka.Sink(r.output(out), format))
	r.run.Skip = []string{r.fails(`starts "37"`, "INVALID_TIMESTAMP")}
	r.write(1, r.bounded(in), kafka.Sink(r.output(out), format))
	r.finish()
	r.holds(out, slices.Delete(numbers(0, 50), 37, 38)...)
}

func mutualTLS(r *rig, certificate string) {
	in, out := r.filled(1, "a"), r.Topic(1)
	start := func(on *rig, secrets kafka.TLS) {
		c := kafka.Cluster{Brokers: r.Apache.Addresses(apache.TLS), TLS: &secrets}
		on.write(1, kafka.Input{Cluster: c, Topics: []string{in}}, kafka.Sink(kafka.Output{Cluster: c, Topic: out}, text))
	}
	for phrase, secrets := range map[string]kafka.TLS{"unknown authority": {Certificate: "certificate", Key: "key"}, "remote error": {CA: "ca"}} {
		failing := newRig(r.TB, r.Cluster)
		failing.run.SecretsDir = r.run.SecretsDir
		start(failing, secrets)
		failing.fails("Cluster.TLS", phrase)
	}
	all := kafka.TLS{CA: "ca", Certificate: "certificate", Key: "key"}
	start(r, all)
	r.until("a is written", func() bool {
		r.checkpoint()
		return len(r.Values(out)) > 0
	})

	// A worker restarts when only one of the certificate and its key has been replaced.
	other, _ := selfSigned(r.TB.(*testing.T))
	r.setSecret("certificate", other)
	start(r, all)
	r.untilTrouble("does not match")
	r.setSecret("certificate", certificate)
	r.checkpoint()
	r.holds(out, "a")
}

// A broker that loses its power loses what it has not flushed, and then gives the same offsets to other records.
func logIsTruncated(r *rig) {
	broker, topic := r.Apache.Brokers[0], r.filled(1, "a")
	segment := filepath.Join(broker.PartitionDir(topic, 0), "00000000000000000000.log")
	flushed, err := os.Stat(segment)
	r.check(err)
	r.ProduceValues(topic, "lost", "lost")
	r.readAndCrash(topic, 3)
	broker.Kill()
	r.check(os.Truncate(segment, flushed.Size()))
	r.check(broker.Start(r.Context()))
	r.ProduceValues(topic, "b", "c", "d")

	for _, record := range r.Read(topic) {
		r.Logf("offset %d has leader epoch %d", record.Offset, record.LeaderEpoch) // Before Kafka 4.0 the epoch may not have changed.
	}

	got := r.read(1, r.endless(topic))
	r.run.Skip = []string{r.fails("truncated to offset 1")}
	same(r, got.all())
	got = r.read(1, r.endless(topic))
	r.until("what follows the truncation is read", got.has(3))
	same(r, got.all(), "b", "c", "d")
}
