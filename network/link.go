package network

import (
	"errors"
	"fmt"
	"sync"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// ErrLinkBroken is returned by a send to a worker that cannot be reached. The mesh reports the cause.
var ErrLinkBroken = errors.New("the link to another worker is broken")

// exporter is the sending end of a stream. Tasks write to it themselves, which
// never takes long, because the other end always reads.
type exporter struct {
	outlets map[ChannelID]*Outlet

	mu     sync.Mutex // serializes sends
	stream weirpb.Exchange_SendClient
}

func (e *exporter) add(id ChannelID, from *Outlet) {
	e.outlets[id] = from
	name := id.proto()
	from.carry = func(batch Batch) error { return splitBatch(name, batch, e.send) }
}

func (e *exporter) send(f *frame) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stream == nil || e.stream.SendMsg(f) != nil {
		return ErrLinkBroken
	}
	return nil
}

func (e *exporter) readCredit() error {
	for {
		credit, err := e.stream.Recv()
		if err != nil {
			return err
		}
		outlet := e.outlets[channelID(credit.GetChannel())]
		if outlet == nil {
			return fmt.Errorf("credit for the unknown channel %v", channelID(credit.GetChannel()))
		}
		outlet.receive(grant{amount{credit.GetRecords(), credit.GetBytes()}, int(credit.GetBatchRecords())})
		if credit.GetProbe() {
			_ = e.send(&frame{rest: weirpb.Frame{Echo: true}}) // If this fails, so does the next Recv.
		}
	}
}

// importer is the receiving end of a stream.
type importer struct {
	channels  map[ChannelID]*imported
	roundTrip roundTrip

	mu     sync.Mutex // serializes sends
	stream weirpb.Exchange_SendServer
}

type imported struct {
	gate  *Gate
	index int
	assembler
}

func (i *importer) add(id ChannelID, to *Gate, channel int) {
	i.channels[id] = &imported{gate: to, index: channel}
	name := id.proto()
	to.channels[channel].roundTrip = &i.roundTrip
	to.channels[channel].grant = func(g grant) {
		i.mu.Lock()
		defer i.mu.Unlock()
		// If this fails, so does readFrames, which reports it.
		_ = i.stream.Send(&weirpb.Credit{
			Channel: name, Records: g.limit.records, Bytes: g.limit.bytes, BatchRecords: uint32(g.batch), Probe: i.roundTrip.probe(time.Now()),
		})
	}
}

// attach accepts the importer's one stream, and refuses a second.
func (i *importer) attach(stream weirpb.Exchange_SendServer) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.stream != nil {
		return false
	}
	i.stream = stream
	return true
}

func (i *importer) readFrames() error {
	for {
		var f frame
		if err := i.stream.RecvMsg(&f); err != nil {
			return err
		}
		if f.rest.GetEcho() {
			i.roundTrip.echo(time.Now())
			continue
		}
		c := i.channels[channelID(f.rest.GetChannel())]
		if c == nil {
			return fmt.Errorf("a frame for the unknown channel %v", channelID(f.rest.GetChannel()))
		}
		batch, whole, err := c.add(&f)
		if whole {
			err = c.gate.deliver(c.index, batch)
		}
		if err != nil {
			return err
		}
	}
}
