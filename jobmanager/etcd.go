package jobmanager

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// All that Weir keeps in etcd. There are no leases and no watches: every
// decision rests on a transaction or on a linearizable read.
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

	recordFormat = 1

	// A call to a member that has hung is given up soon, since the next may reach another.
	pollTimeout = time.Second
	callTimeout = 3 * time.Second
)

// etcd is one JobManager's access to those keys. Each method tries once.
type etcd struct {
	client *clientv3.Client
	// instance tells this process from others, even at the same address.
	instance, address string
}

// A claim is the stored form of a [lifecycle.Fence]. One with no instance was resigned.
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
	c.Format = recordFormat
	text, _ := json.Marshal(c) // Numbers and strings cannot fail.
	return string(text)
}

// A view is the election as one read saw it.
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
	// beat is the revision of its last sign of life, and heard when a poller first saw that.
	beat  int64
	heard time.Time
}

// poll reads the election, after giving a sign of life if beat is set.
func (e *etcd) poll(ctx context.Context, beat bool) (*view, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	var ops []clientv3.Op
	if beat {
		ops = append(ops, clientv3.OpPut(memberPrefix+e.instance, e.address))
	}
	response, err := e.client.Txn(ctx).Then(append(ops, clientv3.OpGet(electionPrefix, clientv3.WithPrefix()))...).Commit()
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
				return nil, fmt.Errorf("etcd key %s: %w", leaderKey, err)
			}
		}
	}
	return v, nil
}

// campaign takes the lead, unless the leader has written or beaten since v was read.
func (e *etcd) campaign(ctx context.Context, v *view) (term uint64, won bool, err error) {
	// By the clock, so that terms grow even if etcd is emptied or restored from a backup.
	term = max(v.claim.Term+1, uint64(time.Now().UnixMilli()))
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	old := memberPrefix + v.claim.Instance
	ops := []clientv3.Op{clientv3.OpPut(leaderKey, e.claimOf(lifecycle.Fence{Term: term}))}
	if v.claim.Instance != e.instance {
		ops = append(ops, clientv3.OpDelete(old))
	}
	response, err := e.client.Txn(ctx).If(
		clientv3.Compare(clientv3.ModRevision(leaderKey), "=", v.claimed),
		clientv3.Compare(clientv3.ModRevision(old), "=", v.members[v.claim.Instance].beat),
	).Then(ops...).Commit()
	return term, err == nil && response.Succeeded, err
}

// resign withdraws this JobManager, and gives up its claim if it has the one in v.
func (e *etcd) resign(ctx context.Context, v *view) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	leave := clientv3.OpDelete(memberPrefix + e.instance)
	ops := []clientv3.Op{leave}
	if v.claim.Instance == e.instance {
		ops = append(ops, clientv3.OpPut(leaderKey, claim{Term: v.claim.Term}.encode()))
	}
	_, err := e.client.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(leaderKey), "=", v.claimed)).Then(ops...).Else(leave).Commit()
	return err
}

// write does what [lifecycle.Write] describes.
func (e *etcd) write(ctx context.Context, w lifecycle.Write) (found lifecycle.Fence, err error) {
	op := clientv3.OpDelete(jobPrefix + w.Name)
	if w.Record != nil {
		data, err := proto.Marshal(w.Record)
		if err != nil {
			return found, err
		}
		op = clientv3.OpPut(jobPrefix+w.Name, string(data))
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	next := e.claimOf(w.Expect.Next())
	response, err := e.client.Txn(ctx).
		If(clientv3.Compare(clientv3.Value(leaderKey), "=", e.claimOf(w.Expect))).
		Then(clientv3.OpPut(leaderKey, next), op).
		Else(clientv3.OpGet(leaderKey)).Commit()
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

// records reads every job's record. An error that is no use retrying is marked so.
func (e *etcd) records(ctx context.Context) ([]*weirpb.JobRecord, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	response, err := e.client.Get(ctx, jobPrefix, clientv3.WithPrefix())
	if err != nil {
		return nil, err
	}
	records := make([]*weirpb.JobRecord, len(response.Kvs))
	for i, kv := range response.Kvs {
		if records[i], err = decodeRecord(kv); err != nil {
			return nil, retry.Permanent(fmt.Errorf("etcd key %s: %w", kv.Key, err))
		}
	}
	return records, nil
}

func decodeRecord(kv *mvccpb.KeyValue) (*weirpb.JobRecord, error) {
	r := &weirpb.JobRecord{}
	switch err := proto.Unmarshal(kv.Value, r); {
	case err != nil:
		return nil, err
	case r.Format > recordFormat:
		return nil, fmt.Errorf("it has format %d, and this release reads %d: use a newer Weir", r.Format, recordFormat)
	case string(kv.Key) != jobPrefix+r.Name || r.GetSpec().GetProgram() == nil:
		return nil, fmt.Errorf("it is not the record of a job")
	}
	return r, nil
}

// clusterID returns the cluster's id. If it has none, candidate becomes its id, which may be empty.
func (e *etcd) clusterID(ctx context.Context, candidate string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	txn := e.client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(clusterKey), ">", 0)).Then(clientv3.OpGet(clusterKey))
	if candidate != "" {
		txn = txn.Else(clientv3.OpPut(clusterKey, candidate))
	}
	response, err := txn.Commit()
	if err != nil {
		return "", fmt.Errorf("etcd at %s: %w", strings.Join(e.client.Endpoints(), ","), err)
	}
	if !response.Succeeded {
		return candidate, nil
	}
	return string(response.Responses[0].GetResponseRange().Kvs[0].Value), nil
}

// tidy forgets the history before the view old, and the members that have been silent since.
func (e *etcd) tidy(ctx context.Context, old *view) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for instance, m := range old.members {
		key := memberPrefix + instance
		if _, err := e.client.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", m.beat)).Then(clientv3.OpDelete(key)).Commit(); err != nil {
			return err
		}
	}
	if _, err := e.client.Compact(ctx, old.revision); err != nil {
		return fmt.Errorf("compact etcd's history, which may take its root role: %w", err)
	}
	return nil
}
