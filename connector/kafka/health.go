package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/stream"
)

const (
	healthInterval = 200 * time.Millisecond
	// A wait that takes slowWait longer than it should has all brokers pinged.
	slowWait    = 400 * time.Millisecond
	pingTimeout = time.Second
	// namedAfterDrop is how long the status goes on naming a dropped broker, while the job moves to the new leaders.
	namedAfterDrop = 3 * time.Second
	// forgetAfter is how long a broker is remembered once nothing lists it.
	forgetAfter = 10 * time.Minute
)

var errDropped = errors.New("the broker does not answer, and the cluster has dropped it")

// brokerHealth finds the brokers that take connections and never answer, because they are frozen or cut off.
//
// franz-go waits 10 to 20 s for each request to such a broker. It also keeps sending it the requests
// that any broker could answer, among them those that would tell of the new leaders. So these waits add
// up long after the cluster has moved on. A broker that refuses connections costs none of them.
//
// Every connection of the client is therefore made here. When anything waits for too long, all brokers
// are pinged. One that does not answer is silent, and the job's status names it. Once another broker no
// longer lists it, it is dropped: its connections are closed, and new ones refused, until it answers again.
// A broker that is only slow stays listed, and keeps its connections. A healthy job sends no pings.
type brokerHealth struct {
	// options make a client for pings, which connects with plainDial.
	options   []kgo.Opt
	plainDial dialFunc

	mu      sync.Mutex
	brokers map[string]*broker
	// waits holds when each wait that is under way began. One that is older than slow causes pings.
	waits map[*time.Time]struct{}
	slow  time.Duration
	// refused says that a connection was refused since the last pings.
	refused bool
}

// broker is what is known of one address.
type broker struct {
	// name is for messages.
	name string
	seed bool
	// seen is when it was last listed or dialed.
	seen time.Time
	// silent is changed only by the goroutine that runs watch.
	silent bool
	// usable ends when the broker is dropped, at the time dropped.
	usable  context.Context
	drop    context.CancelFunc
	dropped time.Time
	// pinger belongs to the goroutine that runs watch.
	pinger *kgo.Client
}

func newBrokerHealth(options []kgo.Opt, dial dialFunc) *brokerHealth {
	return &brokerHealth{options: options, plainDial: dial, brokers: map[string]*broker{}, waits: map[*time.Time]struct{}{}}
}

// expect notes the client's first addresses, and how long a broker may hold a fetch.
func (h *brokerHealth) expect(seeds []string, fetchWait time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.slow = fetchWait + slowWait
	for _, address := range seeds {
		h.at(address).seed = true
	}
}

// at returns the broker at an address, and counts it as seen. The lock must be held.
func (h *brokerHealth) at(address string) *broker {
	b := h.brokers[address]
	if b == nil {
		b = &broker{name: "the broker at " + address}
		b.usable, b.drop = context.WithCancel(context.Background())
		h.brokers[address] = b
	}
	b.seen = time.Now()
	return b
}

func addressOf(b kmsg.MetadataResponseBroker) string {
	return net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
}

// learn notes the brokers that a response lists.
func (h *brokerHealth) learn(listed []kmsg.MetadataResponseBroker) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, b := range listed {
		h.at(addressOf(b)).name = fmt.Sprintf("broker %d at %s", b.NodeID, addressOf(b))
	}
}

// beginWait notes that the caller waits for Kafka, until it calls endWait with the result.
func (h *brokerHealth) beginWait() *time.Time {
	began := new(time.Now())
	h.mu.Lock()
	defer h.mu.Unlock()
	h.waits[began] = struct{}{}
	return began
}

func (h *brokerHealth) endWait(began *time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.waits, began)
}

// dial makes a connection that is closed if its broker is dropped.
func (h *brokerHealth) dial(ctx context.Context, network, address string) (net.Conn, error) {
	h.mu.Lock()
	usable := h.at(address).usable
	h.refused = h.refused || usable.Err() != nil
	h.mu.Unlock()
	// For an error of this type, franz-go tries another broker and looks for new leaders.
	refusal := &net.OpError{Op: "dial", Net: network, Err: fmt.Errorf("%s: %w", address, errDropped)}
	if usable.Err() != nil {
		return nil, refusal
	}

	defer h.endWait(h.beginWait())
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(usable, cancel)()
	conn, err := h.plainDial(ctx, network, address)
	if err != nil && usable.Err() != nil {
		return nil, refusal
	} else if err != nil {
		return nil, err
	}
	return &watchedConn{Conn: conn, health: h, release: context.AfterFunc(usable, func() { conn.Close() })}, nil
}

// watchedConn counts each read and write as a wait. franz-go reads only when a response is due.
type watchedConn struct {
	net.Conn
	health  *brokerHealth
	release func() bool
}

func (c *watchedConn) Read(data []byte) (int, error) {
	defer c.health.endWait(c.health.beginWait())
	return c.Conn.Read(data)
}

func (c *watchedConn) Write(data []byte) (int, error) {
	defer c.health.endWait(c.health.beginWait())
	return c.Conn.Write(data)
}

func (c *watchedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// watch pings the brokers whenever there is cause, until ctx ends.
func (h *brokerHealth) watch(ctx context.Context) error {
	defer h.forget(func(*broker) bool { return true })
	for retry.Sleep(ctx, healthInterval) == nil {
		if doubted := h.doubted(); doubted != nil {
			h.pingAll(ctx, doubted)
			h.forget(func(b *broker) bool { return !b.seed && time.Since(b.seen) > forgetAfter })
		}
	}
	return nil
}

// doubted returns all brokers if there is cause to ping them, and otherwise nil.
func (h *brokerHealth) doubted() map[string]*broker {
	h.mu.Lock()
	defer h.mu.Unlock()
	cause := h.refused
	h.refused = false
	for began := range h.waits {
		cause = cause || time.Since(*began) > h.slow
	}
	for _, b := range h.brokers {
		cause = cause || b.silent && b.usable.Err() == nil
	}
	if !cause {
		return nil
	}
	return maps.Clone(h.brokers)
}

func (h *brokerHealth) forget(unwanted func(*broker) bool) {
	var pingers []*kgo.Client
	h.mu.Lock()
	for address, b := range h.brokers {
		if !unwanted(b) {
			continue
		}
		delete(h.brokers, address)
		if b.pinger != nil {
			pingers = append(pingers, b.pinger)
		}
	}
	h.mu.Unlock()
	for _, pinger := range pingers {
		pinger.Close()
	}
}

// pong is the result of a ping. A broker that fails at once is not silent, and lists nothing.
type pong struct {
	address string
	silent  bool
	listed  []kmsg.MetadataResponseBroker
}

// omits reports whether the answer is a list of brokers that lacks an address.
func (p pong) omits(address string) bool {
	return len(p.listed) > 0 && !slices.ContainsFunc(p.listed, func(b kmsg.MetadataResponseBroker) bool { return addressOf(b) == address })
}

func (h *brokerHealth) pingAll(ctx context.Context, brokers map[string]*broker) {
	pongs := make([]pong, len(brokers))
	var pinging sync.WaitGroup
	for i, address := range slices.Collect(maps.Keys(brokers)) {
		pinging.Go(func() { pongs[i] = h.ping(ctx, address, brokers[address]) })
	}
	pinging.Wait()
	for _, p := range pongs {
		h.learn(p.listed)
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range pongs {
		b := brokers[p.address]
		b.silent = p.silent
		drop := p.silent && slices.ContainsFunc(pongs, func(other pong) bool { return other.omits(p.address) })
		switch isDropped := b.usable.Err() != nil; {
		case drop && !isDropped:
			b.dropped = time.Now()
			b.drop()
		case !drop && isDropped:
			b.usable, b.drop = context.WithCancel(context.Background())
		}
	}
}

func (h *brokerHealth) ping(ctx context.Context, address string, b *broker) pong {
	if b.pinger == nil {
		pinger, err := clientWith(h.options, []kgo.Opt{kgo.SeedBrokers(address), kgo.Dialer(h.plainDial)})
		if err != nil {
			return pong{address: address}
		}
		b.pinger = pinger
	}
	bounded, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{} // Nil would ask for all.
	response, err := request.RequestWith(bounded, b.pinger.SeedBrokers()[0])
	if err != nil {
		timeout, isNetwork := errors.AsType[net.Error](err)
		// franz-go itself ends a connection that has been silent for long, which is no sign of life.
		return pong{address: address, silent: isNetwork && timeout.Timeout() || b.silent && kgo.IsRetryableBrokerErr(err)}
	}
	return pong{address: address, listed: response.Brokers}
}

// silentBrokers names the silent brokers, except those that were dropped longer ago than a limit. It is empty if there are none.
func (h *brokerHealth) silentBrokers(sinceDrop time.Duration) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var names []string
	for _, b := range h.brokers {
		if b.silent && (b.usable.Err() == nil || time.Since(b.dropped) < sinceDrop) {
			names = append(names, b.name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, ", nor from ")
}

// report keeps the silent brokers in the job's status, until ctx ends.
func (h *brokerHealth) report(ctx context.Context, s *stream.Subtask) error {
	for ctx.Err() == nil {
		// The status shows the error of the last try, so each try waits until there is something else to show.
		shown := ""
		_ = s.Retry(ctx, "reach Kafka", func(ctx context.Context) error { // It fails only when ctx ends.
			for was := shown; shown == was; shown = h.silentBrokers(namedAfterDrop) {
				if err := retry.Sleep(ctx, healthInterval); err != nil {
					return err
				}
			}
			if shown == "" {
				return nil
			}
			return stream.Retryable(fmt.Errorf("no answer from %s", shown))
		})
	}
	return nil
}
