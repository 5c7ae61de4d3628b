package jobmanager

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const (
	// makeRoomTimeout allows for rewriting a database of etcd's largest size.
	makeRoomTimeout = 5 * time.Minute
	// makeRoomPause is the least time between two tries, because a member of etcd serves no calls while it is
	// defragmented.
	makeRoomPause = 10 * time.Second
)

// keepRoom makes room whenever a call finds etcd full, until ctx ends. Every
// JobManager runs it, because none can be elected while etcd takes no writes.
func (s *Server) keepRoom(ctx context.Context) {
	for {
		select {
		case <-s.etcd.full:
		case <-ctx.Done():
			return
		}
		if err := s.etcd.makeRoom(ctx); err == nil {
			s.log.Info("etcd was full: dropped its history, and cleared its NOSPACE alarm")
		} else if ctx.Err() == nil {
			s.log.Error("etcd is full, and making room failed: give Weir's user the root role, "+
				"or run `etcdctl compact`, `defrag` and `alarm disarm` yourself", zap.Error(err))
		}
		select {
		case <-time.After(makeRoomPause):
		case <-ctx.Done():
		}
		// Drop the signal of any call that was refused before there was room.
		select {
		case <-s.etcd.full:
		default:
		}
	}
}

// makeRoom drops all history, shrinks each member's file, and lets etcd take writes again.
func (e *etcd) makeRoom(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, makeRoomTimeout)
	defer cancel()
	now, err := e.client.Get(ctx, clusterKey)
	if err != nil {
		return fmt.Errorf("read the revision: %w", err)
	}
	if _, err := e.client.Compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical()); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		return fmt.Errorf("compact: %w", err)
	}
	if err := e.defragment(ctx); err != nil {
		return err
	}
	raised, err := e.client.AlarmList(ctx)
	if err != nil {
		return fmt.Errorf("list the alarms: %w", err)
	}
	for _, alarm := range raised.Alarms {
		if alarm.Alarm != etcdserverpb.AlarmType_NOSPACE {
			continue
		}
		if _, err := e.client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
			return fmt.Errorf("clear the alarm: %w", err)
		}
	}
	return nil
}

// defragment shrinks each member's file, and fails only if none could be shrunk. A member that is down
// raises the alarm again when it comes back.
func (e *etcd) defragment(ctx context.Context) error {
	members := e.client.Endpoints()
	if len(members) == 0 {
		members = []string{"the embedded etcd"}
	}
	var failures []error
	for _, member := range members {
		// The client would wait for a member that is down, so ask first.
		err := e.call(ctx, "reach "+member, callTimeout, func(ctx context.Context) error {
			_, err := e.client.Status(ctx, member)
			return err
		})
		if err == nil {
			_, err = e.client.Defragment(ctx, member)
			e.log.note("defragment "+member, err)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("defragment %s: %w", member, err))
		}
	}
	if len(failures) < len(members) {
		return nil
	}
	return errors.Join(failures...)
}
