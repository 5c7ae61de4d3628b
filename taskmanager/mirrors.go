package taskmanager

import (
	"path/filepath"
	"slices"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/taskmanager/mirror"
)

func newMirrorKeeper(config Config) *mirror.Keeper {
	keeper := mirror.NewKeeper(mirror.Config{
		Dir: filepath.Join(config.DataDir, "mirrors"), CopiesDir: filepath.Join(config.DataDir, "copies"), Log: config.Log,
		Measure: func() (datadir.Space, error) { return datadir.SpaceOf(config.DataDir) },
	})
	if config.NoMirrors {
		keeper.Obey(&weirpb.MirrorOrders{}) // This removes those of an earlier daemon.
	}
	return keeper
}

// reportMirrors offers the leader this TaskManager's disk for mirrors, and reports on them until the session ends.
func (s *session) reportMirrors() {
	config, keeper := &s.daemon.config, s.daemon.mirrors
	if config.NoMirrors {
		return
	}
	// Downloads get a connection of their own, so that orders and heartbeats never queue behind them.
	conn, err := config.Credentials.Dial(s.leader.address)
	if err != nil {
		config.Log.Warn("cannot keep mirrors", zap.Error(err))
		return
	}
	defer conn.Close()
	keeper.UseServed(storage.Remote(conn))
	for {
		s.report(&weirpb.Report{Report: &weirpb.Report_Mirrors{Mirrors: keeper.Reports()}})
		select {
		case <-keeper.Changed():
		case <-s.ctx.Done():
			return
		}
	}
}

// keepMirrors passes on the leader's orders, except those whose run could not be the name of a folder.
func (s *session) keepMirrors(orders *weirpb.MirrorOrders) {
	orders.Mirrors = slices.DeleteFunc(orders.Mirrors, func(order *weirpb.MirrorOrder) bool { return checkRun(order.Run) != nil })
	s.daemon.mirrors.Obey(orders)
}
