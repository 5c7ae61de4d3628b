package jobmanager

import (
	"sync"
	"time"

	"go.uber.org/zap"
)

// repeatInterval is how often the same error is logged again while it lasts.
const repeatInterval = 30 * time.Second

// etcdLog logs the errors of calls to etcd, and their end. Calls are tried many
// times a second, so it leaves out repeats. The zero value logs nothing.
type etcdLog struct {
	log *zap.Logger

	mu sync.Mutex
	// failing holds, for each kind of call that failed when last tried, what was logged.
	failing map[string]loggedError
}

type loggedError struct {
	text string
	time time.Time
}

// note takes the result of a call.
func (l *etcdLog) note(what string, err error) {
	if l.log == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	last, failing := l.failing[what]
	switch {
	case err == nil && failing:
		delete(l.failing, what)
		l.log.Info("a call to etcd works again", zap.String("call", what))
	case err != nil && (err.Error() != last.text || time.Since(last.time) >= repeatInterval):
		if l.failing == nil {
			l.failing = make(map[string]loggedError)
		}
		l.failing[what] = loggedError{err.Error(), time.Now()}
		l.log.Warn("a call to etcd failed", zap.String("call", what), zap.Error(err))
	}
}
