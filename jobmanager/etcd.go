package jobmanager

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// These are all the keys that Weir keeps in etcd. Weir uses no leases and no watches: every decision rests
// on a transaction or on a linearizable read.
const (
	// clusterKey holds the cluster's random id.
	clusterKey = "/weir/cluster"
	// The keys under electionPrefix are read together. leaderKey holds a claim, and
	// each JobManager rewrites its address under memberPrefix to show that it lives.
	electionPrefix = "/weir/election/"
	leaderKey      = electionPrefix + "leader"
	memberPrefix   = electionPrefix + "members/"
	// jobPrefix is followed by a job's name, and holds its JobRecord.
	jobPrefix = "/weir/jobs/"
	// progressPrefix is followed by a job's name too. It holds what checkpoints have
	// changed since the record was last written, so that they need not write the plan again.
	progressPrefix = "/weir/progress/"
	// rosterKey holds the Roster of credentials.
	rosterKey = "/weir/roster"
	// Each key under changePrefix holds one Change of the audit log. It moves to attemptPrefix if its request changes nothing.
	changePrefix  = "/weir/changes/"
	attemptPrefix = "/weir/attempts/"

	recordFormat = lifecycle.RecordFormat
	claimFormat  = 1

	// The timeouts are short because a member of etcd may hang, and the next call may reach another member.
	pollTimeout = time.Second
	callTimeout = 3 * time.Second
)

// etcd is one JobManager's access to those keys. Each method tries once.
type etcd struct {
	client *clientv3.Client
	// instance tells this process from others, even at the same address.
	instance, address string
	log               etcdLog
	// full holds a value once a call has found etcd out of space.
	full chan struct{}
}

// call makes a call to etcd, and logs its error.
func (e *etcd) call(ctx context.Context, what string, timeout time.Duration, do func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := do(limited)
	if !errors.Is(ctx.Err(), context.Canceled) {
		e.log.note(what, err)
	}
	if errors.Is(err, rpctypes.ErrNoSpace) {
		select {
		case e.full <- struct{}{}:
		default:
		}
	}
	return err
}

// A transaction runs the operations in `then` if all its conditions are true, and those in `otherwise` if
// not.
type transaction struct {
	conditions      []clientv3.Cmp
	then, otherwise []clientv3.Op
}

func (e *etcd) commit(ctx context.Context, what string, timeout time.Duration, t transaction) (response *clientv3.TxnResponse, err error) {
	err = e.call(ctx, what, timeout, func(ctx context.Context) (err error) {
		response, err = e.client.Txn(ctx).If(t.conditions...).Then(t.then...).Else(t.otherwise...).Commit()
		return err
	})
	return response, err
}

func unchangedSince(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(key), "=", revision)
}

// A claim is the stored form of a [lifecycle.Fence]. A claim with no instance was left by a leader that
// resigned.
type claim struct {
	Format   int    `json:"format"`
	Term     uint64 `json:"term"`
	Sequence uint64 `json:"sequence"`
	Instance string `json:"instance,omitempty"`
	Address  string `json:"address,omitempty"`
}

func (e *etcd) claimOf(f lifecycle.Fence) string {
	return claim{Term: f.Term, Sequence: f.Sequence, Instance: e.instance, Address: e.address}.encode()
}

func (c claim) encode() string {
	c.Format = claimFormat
	text, _ := json.Marshal(c) // Numbers and strings cannot fail.
	return string(text)
}

// A view is the state of the election at one read.
type view struct {
	time     time.Time
	revision int64
	claim    claim
	// claimed is the revision at which the claim last changed.
	claimed int64
	members map[string]member // by instance
}

type member struct {
	address string
	// beat is the revision of the member's last beat, and heard is when a poller first saw that beat.
	beat  int64
	heard time.Time
}

// poll reads the election, after giving a sign of life if beat is set.
func (e *etcd) poll(ctx context.Context, beat bool) (*view, error) {
	var ops []clientv3.Op
	if beat {
		ops = append(ops, clientv3.OpPut(memberPrefix+e.instance, e.address))
	}
	response, err := e.commit(ctx, "read the election", pollTimeout, transaction{then: append(ops, clientv3.OpGet(electionPrefix, clientv3.WithPrefix()))})
	if err != nil {
		return nil, err
	}
	v := &view{time: time.Now(), revision: response.Header.Revision, members: make(map[string]member)}
	for _, kv := range response.Responses[len(ops)].GetResponseRange().Kvs {
		if instance, ok := strings.CutPrefix(string(kv.Key), memberPrefix); ok {
			v.members[instance] = member{address: string(kv.Value), beat: kv.ModRevision, heard: v.time}
		} else if string(kv.Key) == leaderKey {
			v.claimed = kv.ModRevision
			if err := json.Unmarshal(kv.Value, &v.claim); err != nil {
				err = fmt.Errorf("etcd key %s: %w", leaderKey, err)
				e.log.note("decode the election", err)
				return nil, err
			}
		}
	}
	return v, nil
}

// campaign takes the lead, unless the leader has written or beaten since v was read.
func (e *etcd) campaign(ctx context.Context, v *view) (term uint64, won bool, err error) {
	// The term follows the clock, so that terms grow even if etcd is emptied or restored from a backup.
	term = max(v.claim.Term+1, uint64(time.Now().UnixMilli()))
	old := memberPrefix + v.claim.Instance
	ops := []clientv3.Op{clientv3.OpPut(leaderKey, e.claimOf(lifecycle.Fence{Term: term}))}
	if v.claim.Instance != e.instance {
		ops = append(ops, clientv3.OpDelete(old))
	}
	response, err := e.commit(ctx, "take the lead", callTimeout, transaction{
		conditions: []clientv3.Cmp{unchangedSince(leaderKey, v.claimed), unchangedSince(old, v.members[v.claim.Instance].beat)},
		then:       ops,
	})
	return term, err == nil && response.Succeeded, err
}

// resign withdraws this JobManager, and gives up its claim if it has the one in v.
func (e *etcd) resign(ctx context.Context, v *view) error {
	leave := clientv3.OpDelete(memberPrefix + e.instance)
	ops := []clientv3.Op{leave}
	if v.claim.Instance == e.instance {
		ops = append(ops, clientv3.OpPut(leaderKey, claim{Term: v.claim.Term}.encode()))
	}
	_, err := e.commit(ctx, "resign", callTimeout, transaction{
		conditions: []clientv3.Cmp{unchangedSince(leaderKey, v.claimed)}, then: ops, otherwise: []clientv3.Op{leave},
	})
	return err
}

// write does what [lifecycle.Write] describes.
func (e *etcd) write(ctx context.Context, w lifecycle.Write) (found lifecycle.Fence, err error) {
	ops, err := opsOf(w)
	if err != nil {
		return found, err
	}
	next := e.claimOf(w.Expect.Next())
	response, err := e.commit(ctx, "write a job's record", callTimeout, transaction{
		conditions: []clientv3.Cmp{clientv3.Compare(clientv3.Value(leaderKey), "=", e.claimOf(w.Expect))},
		then:       append(ops, clientv3.OpPut(leaderKey, next)),
		otherwise:  []clientv3.Op{clientv3.OpGet(leaderKey)},
	})
	if err != nil {
		return found, err
	}
	if response.Succeeded {
		return w.Expect.Next(), nil
	}
	// Either an earlier try went through, or there is another leader.
	if kvs := response.Responses[0].GetResponseRange().Kvs; len(kvs) == 1 && string(kvs[0].Value) == next {
		return w.Expect.Next(), nil
	}
	return found, nil
}

// opsOf returns the changes to a job's two keys.
func opsOf(w lifecycle.Write) ([]clientv3.Op, error) {
	recordKey, progressKey := jobPrefix+w.Name, progressPrefix+w.Name
	switch {
	case w.Record == nil:
		return []clientv3.Op{clientv3.OpDelete(recordKey), clientv3.OpDelete(progressKey)}, nil
	case w.OnlyProgress:
		data, err := proto.Marshal(lifecycle.ProgressOf(w.Record))
		return []clientv3.Op{clientv3.OpPut(progressKey, string(data))}, err
	default:
		data, err := proto.Marshal(w.Record)
		return []clientv3.Op{clientv3.OpPut(recordKey, string(data)), clientv3.OpDelete(progressKey)}, err
	}
}

// records reads every job's record. It marks an error with [retry.Permanent] if a retry cannot help.
func (e *etcd) records(ctx context.Context) ([]*weirpb.JobRecord, error) {
	response, err := e.commit(ctx, "read the jobs", callTimeout, transaction{
		then: []clientv3.Op{clientv3.OpGet(jobPrefix, clientv3.WithPrefix()), clientv3.OpGet(progressPrefix, clientv3.WithPrefix())},
	})
	if err != nil {
		return nil, err
	}
	progress := make(map[string]*mvccpb.KeyValue)
	for _, kv := range response.Responses[1].GetResponseRange().Kvs {
		progress[strings.TrimPrefix(string(kv.Key), progressPrefix)] = kv
	}
	var records []*weirpb.JobRecord
	for _, kv := range response.Responses[0].GetResponseRange().Kvs {
		r, err := decodeRecord(kv)
		if err != nil {
			return nil, retry.Permanent(err)
		}
		// Progress applies only if it was written after the record. An older one belongs to a record that someone
		// has replaced by hand.
		if later := progress[r.Name]; later != nil && later.ModRevision > kv.ModRevision {
			p := &weirpb.JobRecord{}
			if err := proto.Unmarshal(later.Value, p); err != nil {
				return nil, retry.Permanent(fmt.Errorf("etcd key %s: %w", later.Key, err))
			}
			r = lifecycle.WithProgress(r, p)
		}
		records = append(records, r)
	}
	return records, nil
}

func decodeRecord(kv *mvccpb.KeyValue) (*weirpb.JobRecord, error) {
	r := &weirpb.JobRecord{}
	if err := decodeVersioned(kv, r, recordFormat); err != nil {
		return nil, err
	}
	if string(kv.Key) != jobPrefix+r.Name || r.GetSpec().GetProgram() == nil {
		return nil, fmt.Errorf("etcd key %s: it is not the record of a job", kv.Key)
	}
	return r, nil
}

// versioned is a stored message that says which format it has.
type versioned interface {
	proto.Message
	GetFormat() uint32
}

// decodeVersioned reads a key's value, unless a later release has written it.
func decodeVersioned(kv *mvccpb.KeyValue, into versioned, known uint32) error {
	if err := proto.Unmarshal(kv.Value, into); err != nil {
		return fmt.Errorf("etcd key %s: %w", kv.Key, err)
	}
	if into.GetFormat() > known {
		return fmt.Errorf("etcd key %s: it has format %d, and this release reads %d: use a newer Weir", kv.Key, into.GetFormat(), known)
	}
	return nil
}

// clusterID returns the cluster's id. If the cluster has none, it stores and returns candidate. An empty
// candidate is not stored.
func (e *etcd) clusterID(ctx context.Context, candidate string) (string, error) {
	t := transaction{
		conditions: []clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(clusterKey), ">", 0)},
		then:       []clientv3.Op{clientv3.OpGet(clusterKey)},
	}
	if candidate != "" {
		t.otherwise = []clientv3.Op{clientv3.OpPut(clusterKey, candidate)}
	}
	response, err := e.commit(ctx, "read the cluster's id", callTimeout, t)
	if err != nil {
		return "", fmt.Errorf("etcd at %s: %w", strings.Join(e.client.Endpoints(), ","), err)
	}
	if !response.Succeeded {
		return candidate, nil
	}
	return string(response.Responses[0].GetResponseRange().Kvs[0].Value), nil
}

// tidy compacts etcd's history up to the view old, and removes the members that have not beaten since.
func (e *etcd) tidy(ctx context.Context, old *view) error {
	for instance, m := range old.members {
		key := memberPrefix + instance
		forget := transaction{conditions: []clientv3.Cmp{unchangedSince(key, m.beat)}, then: []clientv3.Op{clientv3.OpDelete(key)}}
		if _, err := e.commit(ctx, "forget a JobManager", callTimeout, forget); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := e.client.Compact(ctx, old.revision); err != nil {
		return fmt.Errorf("compact etcd's history, which may take its root role: %w", err)
	}
	return nil
}
