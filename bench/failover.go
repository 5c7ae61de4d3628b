package main

import (
	"context"
	"net/url"
	"slices"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/bench/results"
	"github.com/weirstream/weir/e2e/cluster"
)

func killLeader(t cluster.T) results.Figures {
	options := cluster.Options{JobManagers: 2, TaskManagers: 2, JobManagerFlags: []string{"--etcd", startEtcd(t), "--storage", "file://" + t.TempDir()}}
	return changeLeader(t, options, (*cluster.Daemon).Kill)
}

func restartJobManager(t cluster.T) results.Figures {
	return changeLeader(t, twoTaskManagers, func(only *cluster.Daemon) {
		only.Kill()
		only.Start()
	})
}

// changeLeader hits the leader of a count that runs at full speed. It measures the longest gap in handling, and
// the time until the next checkpoint is complete. It fails if an attempt starts.
func changeLeader(t cluster.T, options cluster.Options, hit func(leader *cluster.Daemon)) results.Figures {
	j := newJob(t, load{workload: "gaps", records: endless, keys: million}, options)
	j.submit(time.Second)
	before := j.awaitSaved(load{records: 10 * million}.scaled().records)
	status, err := j.Client.Cluster(context.Background())
	check(t, err)
	leader := j.JobManagers[slices.IndexFunc(j.JobManagers, func(d *cluster.Daemon) bool { return d.Address == status.Leader })]

	at := time.Now()
	hit(leader)
	// A job's history holds only the checkpoints that its present leader has completed.
	after := j.Await(jobName, "three checkpoints under the next leader", func(s *weirpb.JobStatus) bool { return len(s.History) >= 3 })
	j.Must("stop", jobName)
	if after.Attempt != before.Attempt {
		t.Fatalf("attempt %d started: %v", after.Attempt, after.Failures)
	}

	var longest time.Duration
	for _, gap := range outputOf[struct {
		End    time.Time
		Length time.Duration
	}](j) {
		if gap.End.After(at) {
			longest = max(longest, gap.Length)
		}
	}
	return results.Figures{handlingGap: milliseconds(longest), recoveryTime: after.History[0].Completed.AsTime().Sub(at).Seconds()}
}

// startEtcd returns the URL of one member, which runs in this process.
func startEtcd(t cluster.T) string {
	config := embed.NewConfig()
	config.Dir, config.ZapLoggerBuilder, config.EnableGRPCGateway = t.TempDir(), embed.NewZapLoggerBuilder(zap.NewNop()), false
	config.ListenPeerUrls, config.ListenClientUrls = nil, []url.URL{{Scheme: "http", Host: cluster.FreeAddress(t)}}
	member, err := embed.StartEtcd(config)
	check(t, err)
	t.Cleanup(member.Close)
	<-member.Server.ReadyNotify()
	return config.ListenClientUrls[0].String()
}
