package jobmanager

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/jobmanager/lifecycle"
)

// These times decide only how soon another JobManager takes over. Safety does not depend on them: see
// [lifecycle.Fence].
const (
	pollInterval = 250 * time.Millisecond
	beatInterval = time.Second
	// leaderSilence is how long a standby must see no sign of the leader before it takes over.
	leaderSilence = 4 * time.Second
	// etcdPatience is how long a JobManager goes on leading without etcd.
	etcdPatience    = 10 * time.Second
	handOverTimeout = 10 * time.Second
)

var (
	errDeposed  = errors.New("another JobManager has taken the lead")
	errPaused   = errors.New("this process was paused for so long that its TaskManagers left it")
	errLostEtcd = errors.New("etcd has not answered for " + etcdPatience.String())
)

const revokedAdvice = "this JobManager will not lead, since its credentials are revoked. Put the cluster's present file in place of its own: " +
	"it needs no restart. If that file is lost, remove this one, run `weir credentials init`, and issue all other credentials again"

// A poller reads the election's keys again and again. About once a beatInterval it also beats: it rewrites
// this JobManager's key, to show that it is alive.
type poller struct {
	server *Server
	beaten time.Time
}

func (p *poller) poll(ctx context.Context) (*view, error) {
	beat := !p.server.config.Embedded && time.Since(p.beaten) >= beatInterval-pollInterval/2
	started := time.Now()
	v, err := p.server.etcd.poll(ctx, beat)
	if err != nil {
		return nil, err
	}
	if beat {
		p.beaten = started
	}
	for instance, known := range p.server.view.Load().members {
		if v.members[instance].beat == known.beat {
			v.members[instance] = known
		}
	}
	p.server.view.Store(v)
	return v, nil
}

// standBy returns when this JobManager is elected, or ctx ends.
func (s *Server) standBy(ctx context.Context, justStarted bool) (term uint64, elected bool) {
	p, last := poller{server: s}, &view{}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	// Silence grows only when etcd answers, so that an outage of etcd does not count against the leader.
	var silence time.Duration
	for s.awaitAdmission(ctx) {
		if v, err := p.poll(ctx); err == nil {
			silence += pollInterval
			if v.claimed != last.claimed || v.members[v.claim.Instance].beat != last.members[v.claim.Instance].beat {
				silence = 0
			}
			if silence >= leaderSilence || s.vacant(v.claim, justStarted) {
				if term, won, _ := s.etcd.campaign(ctx, v); won {
					return term, true
				}
			} else if v.claim.Term != last.claim.Term {
				s.log.Info("standing by", zap.String("leader", v.claim.Address))
			}
			last = v
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	return 0, false
}

// awaitAdmission keeps a JobManager out of the election while its credentials are revoked, since no TaskManager would
// follow it. It returns false if ctx has ended.
func (s *Server) awaitAdmission(ctx context.Context) bool {
	creds := s.config.Credentials
	if creds.Lapsed() && ctx.Err() == nil {
		s.log.Error(revokedAdvice, zap.String("id", creds.ID()))
		s.resign(ctx)
		for creds.Lapsed() && ctx.Err() == nil {
			_ = retry.Sleep(ctx, pollInterval) // The loop ends with ctx.
		}
	}
	return ctx.Err() == nil
}

// vacant reports whether the JobManager that made a claim is known not to be leading. If it had the
// address that this process has just bound, it is dead.
func (s *Server) vacant(c claim, justStarted bool) bool {
	return s.config.Embedded || c.Instance == "" || c.Instance == s.etcd.instance || justStarted && c.Address == s.config.Advertise
}

// lead serves one term. It returns an error only for a fault that every later term would meet too.
func (s *Server) lead(ctx context.Context, term uint64) error {
	takingOver, cancel := context.WithTimeout(ctx, etcdPatience)
	defer cancel()
	var records []*weirpb.JobRecord
	cluster, err := s.identify(takingOver)
	if err == nil {
		err = retry.Do(takingOver, nil, retry.Call{Action: "read the jobs from etcd"}, func(ctx context.Context) (err error) {
			if err := s.joinRoster(ctx); err != nil {
				return err
			}
			records, err = s.etcd.records(ctx)
			return err
		})
	}
	if err != nil {
		if takingOver.Err() == nil {
			return err
		}
		s.log.Warn("could not take over", zap.Error(err))
		return nil
	}
	if s.config.Credentials.Lapsed() {
		return nil // It won with a roster that was out of date. standBy gives up the claim.
	}

	s.log.Info("leading", zap.Uint64("term", term), zap.Int("jobs", len(records)))
	l := newLeader(context.WithoutCancel(ctx), s, term, cluster, records)
	s.leader.Store(l)
	select {
	case <-l.ctx.Done():
		s.log.Warn("no longer leading", zap.Error(context.Cause(l.ctx)))
	case <-ctx.Done():
		l.handOver()
	}
	s.leader.Store(nil)
	l.close()
	return nil
}

// holdOffice keeps the leader beating. It ends the term when another JobManager has taken over, or etcd
// has not answered for etcdPatience.
func (l *leader) holdOffice() {
	p := poller{server: l.server}
	answered := time.Now()
	l.every(pollInterval, func() {
		if time.Since(p.beaten) < beatInterval-pollInterval/2 {
			return
		}
		switch v, err := p.poll(l.ctx); {
		case err == nil && v.claim.Term != l.term:
			l.cancel(errDeposed)
		case err == nil:
			answered = time.Now()
		case time.Since(answered) >= etcdPatience:
			l.cancel(errLostEtcd)
		}
	})
}

// handOver prepares the leader's shutdown. Jobs run on without it, but a TaskManager that is leaving needs it
// to move its work.
func (l *leader) handOver() {
	ctx, cancel := context.WithTimeout(l.ctx, handOverTimeout)
	defer cancel()
	if err := l.wait(ctx, func(c *lifecycle.Cluster) (bool, error) { return c.Dispensable(), nil }); err != nil {
		l.server.log.Warn("the jobs of a TaskManager that is shutting down did not move in time, so they will replay from their last checkpoint")
	}
}

// resign lets a standby take over without waiting.
func (s *Server) resign(ctx context.Context) {
	v, err := s.etcd.poll(ctx, false)
	if err == nil {
		_ = s.etcd.resign(ctx, v) // It logs its error, and a standby takes over soon anyway.
	}
}

// Ready reports whether this JobManager leads and etcd takes its writes, or
// whether it stands by for a leader that etcd shows to be alive. With revoked credentials it does neither.
func (s *Server) Ready() bool {
	if s.config.Credentials.Lapsed() {
		return false
	}
	v := s.view.Load()
	if l := s.leader.Load(); l != nil {
		return len(l.troubles.List()) == 0 && (s.config.Embedded || time.Since(v.time) < leaderSilence)
	}
	return s.rival() != "" && time.Since(v.members[v.claim.Instance].heard) < leaderSilence
}

// standbys returns the addresses of the other JobManagers that have beaten lately.
func (s *Server) standbys() (addresses []string) {
	v := s.view.Load()
	for _, m := range v.members {
		if m.address != s.config.Advertise && v.time.Sub(m.heard) < leaderSilence {
			addresses = append(addresses, m.address)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
