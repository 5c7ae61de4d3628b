package kafka

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// batchOverhead is the size of a record batch's header. Its length counts from lengthEnd, and its checksum from checksumEnd.
	batchOverhead = 61
	lengthEnd     = 12
	checksumEnd   = 21
	transactional = 0x10

	// maxPackerBytes bounds the buffers of a subtask's packers, however many topics and partitions there are.
	maxPackerBytes = 16 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// pack is the records of one Kafka record batch, for one partition. Checkpoints hold output in this form. So it
// is compressed once, for storage and for Kafka, and a commit only puts a header before it.
type pack struct {
	// Data is the records in Kafka's message format 2, compressed with Codec. Size is their size before that.
	Data  []byte
	Codec int8
	Size  int
	// Count is how many records there are. Untimed of them have noTime, and are to get the time of writing.
	Count, Untimed int32
	// FirstTime and MaxTime are in milliseconds.
	FirstTime, MaxTime int64
	// Partition was chosen when the topic had Partitions of them.
	Partition, Partitions int32
	// Topic is empty in the staged packs of a sink that has only one. Those go to the sink's topic, even if that has changed.
	Topic string
}

// sequence is where a record batch stands among those of its producer.
type sequence struct {
	producer int64
	epoch    int16
	first    int32
}

// noProducer is the sequence of a record batch that is in no transaction.
var noProducer = sequence{-1, -1, -1}

// appendBatch appends the pack as a record batch. If none of its records has a time, they get now.
func (p *pack) appendBatch(dst []byte, at sequence, now int64) []byte {
	batch := kmsg.RecordBatch{
		Length: int32(batchOverhead - lengthEnd + len(p.Data)), PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(p.Codec),
		FirstTimestamp: p.FirstTime, MaxTimestamp: p.MaxTime, ProducerID: at.producer, ProducerEpoch: at.epoch, FirstSequence: at.first,
		LastOffsetDelta: p.Count - 1, NumRecords: p.Count, Records: p.Data,
	}
	if at != noProducer {
		batch.Attributes |= transactional
	}
	if p.Untimed == p.Count {
		batch.FirstTimestamp, batch.MaxTimestamp = now, now
	}
	start := len(dst)
	dst = batch.AppendTo(dst)
	binary.BigEndian.PutUint32(dst[start+checksumEnd-4:], crc32.Checksum(dst[start+checksumEnd:], castagnoli))
	return dst
}

// add appends a record to a pack that is not yet compressed.
func (p *pack) add(r *record) {
	if p.Count == 0 {
		p.FirstTime, p.MaxTime = r.Time, r.Time
	}
	sinceFirst := r.Time - p.FirstTime
	length := 1 + kbin.VarlongLen(sinceFirst) + kbin.VarintLen(p.Count) + fieldSize(len(r.Key)) + fieldSize(len(r.Value)) + kbin.VarintLen(int32(len(r.Headers)))
	for _, h := range r.Headers {
		length += fieldSize(len(h.Key)) + fieldSize(len(h.Value))
	}
	data := append(kbin.AppendVarint(p.Data, int32(length)), 0) // A record has no attributes.
	data = kbin.AppendVarint(kbin.AppendVarlong(data, sinceFirst), p.Count)
	data = kbin.AppendVarintBytes(kbin.AppendVarintBytes(data, r.Key), r.Value)
	data = kbin.AppendVarint(data, int32(len(r.Headers)))
	for _, h := range r.Headers {
		data = kbin.AppendVarintBytes(kbin.AppendVarintString(data, h.Key), h.Value)
	}
	p.Data, p.Size, p.MaxTime = data, len(data), max(p.MaxTime, r.Time)
	p.Count++
	if r.Time == noTime {
		p.Untimed++
	}
}

func fieldSize(length int) int { return kbin.VarintLen(int32(length)) + length }

// unpack returns the pack's records.
func (p *pack) unpack() ([]record, error) {
	batch := &kmsg.FetchResponseTopicPartition{RecordBatches: p.appendBatch(nil, noProducer, noTime)}
	read, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, batch, kgo.DefaultDecompressor(), nil)
	if read.Err != nil || len(read.Records) != int(p.Count) {
		return nil, mistakef("the staged output is damaged: %d of a batch's %d records can be read (%v)", len(read.Records), p.Count, read.Err)
	}
	records := make([]record, len(read.Records))
	for i, r := range read.Records {
		records[i] = record{Key: r.Key, Value: r.Value, Headers: r.Headers, Time: r.Timestamp.UnixMilli()}
	}
	return records, nil
}

// layout is what packs must fit: the topic's number of partitions, and the size of a record batch before compression.
type layout struct {
	partitions int32
	batchBytes int
}

// fits reports whether a pack can be sent as it is. A record that is too large for a batch goes alone.
func (l layout) fits(p *pack) bool {
	return p.Partitions == l.partitions && (p.Count == 1 || p.Size+batchOverhead <= l.batchBytes) && (p.Untimed == 0 || p.Untimed == p.Count)
}

// packing is what the packers of one goroutine share.
type packing struct {
	client *client
	// compressor is nil for no compression.
	compressor kgo.Compressor
	compressed bytes.Buffer
	// emit must copy what it keeps of the pack.
	emit func(*pack) error
}

// packer gathers records into packs, with the partitioner and the compression that a client's options name.
// The packs of each partition come out in the order of their records.
type packer struct {
	*packing
	to *target
	// layout is the topic's, as it was when the packer was made.
	layout      layout
	partitioner kgo.TopicPartitioner

	// open holds the pack that is being filled for each partition, and held is the capacity of their buffers.
	open []pack
	held int

	// These are only kept for reuse.
	shown    kgo.Record
	backlogs backlogs
}

func newPacker(shared *packing, to *target) *packer {
	l := *to.layout.Load()
	return &packer{
		packing: shared, to: to, layout: l, open: make([]pack, l.partitions),
		partitioner: shared.client.OptValue(kgo.RecordPartitioner).(kgo.Partitioner).ForTopic(to.name),
	}
}

// add packs a record. A partitioner sees now as the time of a record that has none.
func (k *packer) add(r *record, now time.Time) error {
	partition := k.choosePartition(r.fill(&k.shown, k.to.name, now))
	if partition < 0 || partition >= len(k.open) {
		return mistakef("the partitioner chose partition %d of topic %s, which has %d", partition, k.to.name, len(k.open))
	}
	p := &k.open[partition]
	if p.Size+r.size()+recordOverhead > k.layout.batchBytes {
		if err := k.close(partition); err != nil {
			return err
		}
	}
	k.held -= cap(p.Data)
	p.add(r)
	k.held += cap(p.Data)
	return nil
}

func (k *packer) choosePartition(r *kgo.Record) int {
	if byBacklog, ok := k.partitioner.(kgo.TopicBackupPartitioner); ok {
		k.backlogs = k.open
		return byBacklog.PartitionByBackup(r, len(k.open), &k.backlogs)
	}
	return k.partitioner.Partition(r, len(k.open))
}

// backlogs tells a partitioner how many records wait for each partition. It implements [kgo.TopicBackupIter].
type backlogs []pack

func (b *backlogs) Next() (partition int, waiting int64) {
	last := len(*b) - 1
	waiting, *b = int64((*b)[last].Count), (*b)[:last]
	return last, waiting
}

func (b *backlogs) Rem() int { return len(*b) }

// flush emits every pack that holds a record.
func (k *packer) flush() error {
	for partition := range k.open {
		if err := k.close(partition); err != nil {
			return err
		}
	}
	return nil
}

func (k *packer) close(partition int) error {
	p := k.open[partition]
	if p.Count == 0 {
		return nil
	}
	k.open[partition] = pack{Data: p.Data[:0]}
	if sticky, ok := k.partitioner.(kgo.TopicPartitionerOnNewBatch); ok {
		sticky.OnNewBatch()
	}
	p.Topic, p.Partition, p.Partitions = k.to.name, int32(partition), k.layout.partitions
	if k.compressor != nil {
		k.compressed.Reset()
		data, codec := k.compressor.Compress(&k.compressed, p.Data)
		if codec == kgo.CodecError {
			return fmt.Errorf("the records for topic %s could not be compressed", k.to.name)
		}
		if len(data) < len(p.Data) {
			p.Data, p.Codec = data, int8(codec)
		}
	}
	return k.emit(&p)
}

// packers has a packer for each topic that gets records.
type packers struct {
	packing
	byTopic map[*target]*packer
	latest  *packer
	// held is the capacity of all their buffers.
	held int
}

func newPackers(c *client, emit func(*pack) error) *packers {
	return &packers{packing: packing{client: c, compressor: compressorOf(c), emit: emit}, byTopic: map[*target]*packer{}}
}

func (ks *packers) add(to *target, r *record, now time.Time) error {
	if ks.latest == nil || ks.latest.to != to {
		if ks.byTopic[to] == nil {
			ks.byTopic[to] = newPacker(&ks.packing, to)
		}
		ks.latest = ks.byTopic[to]
	}
	ks.held -= ks.latest.held
	err := ks.latest.add(r, now)
	ks.held += ks.latest.held
	if err != nil || ks.held < maxPackerBytes {
		return err
	}
	err = ks.flush()
	for _, k := range ks.byTopic {
		clear(k.open)
		k.held = 0
	}
	ks.held = 0
	return err
}

// flush emits every pack that holds a record. Only then can a topic's packs take a new layout, and keep each key's order.
func (ks *packers) flush() error {
	for to, k := range ks.byTopic {
		if err := k.flush(); err != nil {
			return err
		}
		if k.layout != *to.layout.Load() {
			delete(ks.byTopic, to)
			ks.latest, ks.held = nil, ks.held-k.held
		}
	}
	return nil
}
