package jobmanager

import (
	"os"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

func (s *site) access(instance string) *etcd {
	client := v3client.New(s.etcd.Server)
	s.Cleanup(func() { client.Close() })
	return &etcd{client: client, instance: instance, address: instance + ":1"}
}

func (s *site) elect(e *etcd) lifecycle.Fence {
	term, won, err := e.campaign(s.Context(), must(e.poll(s.Context(), true)))
	if !won {
		s.Fatal("lost the election", err)
	}
	return lifecycle.Fence{Term: term}
}

func attemptWrite(expect lifecycle.Fence, attempt uint32) lifecycle.Write {
	return lifecycle.Write{Expect: expect, Name: "job", Record: &weirpb.JobRecord{Name: "job", Attempt: attempt, Spec: &weirpb.JobSpec{Program: &weirpb.Program{}}}}
}

func (s *site) expectAttempt(e *etcd, want uint32) {
	s.Helper()
	if records := must(e.records(s.Context())); len(records) != 1 || records[0].Attempt != want {
		s.Errorf("etcd holds %v, want attempt %d", records, want)
	}
}

func TestADeposedLeaderCannotWrite(t *testing.T) {
	s := newSite(t)
	old := s.access("old")
	fence := must(old.write(t.Context(), attemptWrite(s.elect(old), 1)))
	s.elect(s.access("new"))
	for _, w := range []lifecycle.Write{attemptWrite(fence, 2), {Expect: fence, Name: "job"}} {
		if must(old.write(t.Context(), w)) == fence.Next() {
			t.Error("the write is taken to have succeeded")
		}
		s.expectAttempt(old, 1)
	}
}

func TestARepeatedOrLateWriteTakesEffectOnce(t *testing.T) {
	s := newSite(t)
	e := s.access("leader")
	first := attemptWrite(s.elect(e), 1)
	for range 2 {
		if found := must(e.write(t.Context(), first)); found != first.Expect.Next() {
			t.Fatalf("found %v after %v", found, first.Expect)
		}
	}
	must(e.write(t.Context(), attemptWrite(first.Expect.Next(), 2)))
	must(e.write(t.Context(), first))
	s.expectAttempt(e, 2)
}

func TestACampaignOnAnOldViewIsLost(t *testing.T) {
	s := newSite(t)
	leader, standby := s.access("leader"), s.access("standby")
	fence := s.elect(leader)
	for name, meanwhile := range map[string]func(){
		"a beat":  func() { must(leader.poll(t.Context(), true)) },
		"a write": func() { fence = must(leader.write(t.Context(), attemptWrite(fence, 1))) },
	} {
		view := must(standby.poll(t.Context(), true))
		meanwhile()
		if _, won, err := standby.campaign(t.Context(), view); won || err != nil {
			t.Errorf("after %s: won %v, %v", name, won, err)
		}
	}
}

func TestTidyCompactsAndForgetsTheDead(t *testing.T) {
	s := newSite(t)
	living := s.access("living")
	first := must(s.access("dead").poll(t.Context(), true))
	old := must(living.poll(t.Context(), true))
	must(living.poll(t.Context(), true))
	if err := living.tidy(t.Context(), old); err != nil {
		t.Fatal(err)
	}
	if members := must(living.poll(t.Context(), false)).members; len(members) != 1 || members["living"].address == "" {
		t.Errorf("members: %v", members)
	}
	if kept := s.etcd.Server.KV().FirstRev(); kept <= first.revision {
		t.Errorf("history goes back to revision %d", kept)
	}
}

// The .bin file is what format 1 wrote. Never change it: add another for a new format.
func TestTheRecordOfFormat1StillOpens(t *testing.T) {
	got, err := decodeRecord(&mvccpb.KeyValue{Key: []byte(jobPrefix + "orders"), Value: must(os.ReadFile("testdata/record-1.bin"))})
	want := &weirpb.JobRecord{}
	if err == nil {
		err = prototext.Unmarshal(must(os.ReadFile("testdata/record-1.txt")), want)
	}
	if err != nil || !proto.Equal(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
}

func TestAnUnreadableRecordStopsTheJobManager(t *testing.T) {
	for want, value := range map[string][]byte{
		"use a newer Weir":  must(proto.Marshal(&weirpb.JobRecord{Format: recordFormat + 1})),
		"not the record of": {},
		"invalid wire":      slices.Repeat([]byte{0xff}, 20),
	} {
		t.Run(want, func(t *testing.T) {
			s := newSite(t)
			must(s.access("test").client.Put(t.Context(), jobPrefix+"job", string(value)))
			if err := s.start().awaitExit(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
