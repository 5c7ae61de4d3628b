package stream

import "sync/atomic"

// Login decides what becomes of a job when a service refuses its credentials.
//
// Credentials that have never worked are probably wrong, so the job fails at
// once. Credentials that have worked are probably being changed, so the login is
// retried until it works again. A Login is safe for concurrent use.
type Login struct{ worked atomic.Bool }

// NewLogin returns the login of one subtask to one service. Call it in the set-up function.
//
// It counts as having worked if the subtask starts from a checkpoint of its own
// run, since a checkpoint follows every OnOpen hook. So a worker that restarts
// while a password is being changed waits too. An upgrade on trial counts as new.
func NewLogin(scope AnyScope) *Login {
	login := &Login{}
	login.worked.Store(scope.subtask().Proven())
	return login
}

// Proven reports whether this version of the job has completed a checkpoint in this run, so that its OnOpen hooks have all passed before.
func (s *Subtask) Proven() bool { return s.op.Origin.SameRun && !s.op.Place.OnTrial }

// Worked notes that the service has accepted the credentials.
func (l *Login) Worked() { l.worked.Store(true) }

// Refused marks the error of a login that was refused, or whose secret could not
// be read: [Retryable] if the login has worked, and [Fatal] if not. It leaves nil alone.
func (l *Login) Refused(err error) error {
	if l.worked.Load() {
		return Retryable(err)
	}
	return Fatal(err)
}
