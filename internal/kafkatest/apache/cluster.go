// Package apache installs Apache Kafka from its Maven artifacts, and runs a private
// cluster on loopback whose brokers can be killed and frozen. It needs Java 17 and Maven.
package apache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

// The versions that Weir is tested against. Latest raises a producer's epoch with
// each transaction, as the second part of KIP-890 has it, and Older does not.
const (
	Latest = "4.4.0"
	Older  = "3.9.2"
)

// Protocol is a listener's security protocol.
type Protocol string

// The protocols. Every broker has a Plaintext listener, which the brokers use among themselves.
const (
	Plaintext Protocol = "PLAINTEXT"
	SASL      Protocol = "SASL_PLAINTEXT"
	TLS       Protocol = "SSL"

	controller Protocol = "CONTROLLER"
)

// Options describe a cluster. The zero value is one broker of the latest version.
type Options struct {
	Version string
	// Brokers is how many there are. Each is a controller too. With three, a topic has three replicas, of which two must be in sync.
	Brokers int
	// Listeners are added to the Plaintext one.
	Listeners []Protocol
	// Settings are lines for every broker's properties. They override those of this package.
	Settings []string
	// FullSpeed gives each JVM its optimizing compiler and a large heap, for a benchmark. Without it, a broker starts on far less CPU.
	FullSpeed bool
}

// Cluster is a running cluster. On Linux its brokers die with the process that started them.
type Cluster struct {
	// Brokers are in the order of their ids, which start at 1.
	Brokers []*Broker
	dir     string
}

// Start installs Kafka if need be, starts a cluster, and waits until every broker serves. Call Close when done.
func Start(ctx context.Context, o Options) (*Cluster, error) {
	classPath, err := install(ctx, cmp.Or(o.Version, Latest))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "weir-kafka-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	if err := c.start(ctx, o, classPath); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, o Options, classPath string) error {
	count, protocols := max(o.Brokers, 1), append([]Protocol{Plaintext, controller}, o.Listeners...)
	addresses, err := freeAddresses(count * len(protocols))
	if err != nil {
		return err
	}
	for i := range count {
		b := &Broker{ID: int32(i + 1), dir: filepath.Join(c.dir, strconv.Itoa(i+1)), jvm: jvmFlags(o, classPath), addresses: map[Protocol]string{}}
		for j, protocol := range protocols {
			b.addresses[protocol] = addresses[i*len(protocols)+j]
		}
		c.Brokers = append(c.Brokers, b)
	}
	// A broker serves only once most of the controllers are up, so they start together.
	group, ctx := errgroup.WithContext(ctx)
	for _, b := range c.Brokers {
		group.Go(func() error {
			if err := b.format(ctx, slices.Concat(c.properties(b), o.Settings)); err != nil {
				return err
			}
			return b.Start(ctx)
		})
	}
	return group.Wait()
}

func jvmFlags(o Options, classPath string) []string {
	flags := []string{"-cp", classPath, "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.showDateTime=true", "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS"}
	if o.FullSpeed {
		return append(flags, "-Xms1g", "-Xmx1g")
	}
	return append(flags, "-Xms256m", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
}

func (c *Cluster) properties(b *Broker) []string {
	var voters, listeners, advertised []string
	for _, voter := range c.Brokers {
		voters = append(voters, fmt.Sprintf("%d@%s", voter.ID, voter.addresses[controller]))
	}
	for protocol, address := range b.addresses {
		listeners = append(listeners, fmt.Sprintf("%s://%s", protocol, address))
		if protocol != controller {
			advertised = append(advertised, listeners[len(listeners)-1])
		}
	}
	replicas := min(len(c.Brokers), 3)
	majority := replicas/2 + 1
	return []string{
		fmt.Sprint("node.id=", b.ID),
		"process.roles=broker,controller",
		"controller.quorum.voters=" + strings.Join(voters, ","),
		"controller.listener.names=CONTROLLER",
		"listeners=" + strings.Join(listeners, ","),
		"advertised.listeners=" + strings.Join(advertised, ","),
		"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,SSL:SSL",
		"log.dirs=" + filepath.Join(b.dir, "data"),
		"auto.create.topics.enable=false",

		fmt.Sprint("default.replication.factor=", replicas),
		fmt.Sprint("offsets.topic.replication.factor=", replicas),
		fmt.Sprint("transaction.state.log.replication.factor=", replicas),
		fmt.Sprint("min.insync.replicas=", majority),
		fmt.Sprint("transaction.state.log.min.isr=", majority),
		// The default of 50 partitions each takes seconds to make.
		"offsets.topic.num.partitions=3",
		"transaction.state.log.num.partitions=3",
	}
}

// freeAddresses looks below the ports that the system hands out, so that a broker's stay free while it is down.
func freeAddresses(count int) (addresses []string, err error) {
	const first, span = 19000, 1000
	for _, i := range rand.Perm(span) {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", first+i))
		if err != nil {
			continue
		}
		addresses = append(addresses, listener.Addr().String())
		listener.Close()
		if len(addresses) == count {
			return addresses, nil
		}
	}
	return nil, errors.New("found too few free ports for Kafka")
}

// Addresses returns where the brokers listen with a protocol, as host:port.
func (c *Cluster) Addresses(protocol Protocol) (addresses []string) {
	for _, b := range c.Brokers {
		addresses = append(addresses, b.Address(protocol))
	}
	return addresses
}

// Close kills the brokers and removes their data.
func (c *Cluster) Close() {
	for _, b := range c.Brokers {
		b.Kill()
	}
	_ = os.RemoveAll(c.dir) // It is in the temporary folder.
}
