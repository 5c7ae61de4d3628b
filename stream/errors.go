package stream

import "github.com/weirstream/weir/taskmanager/task"

// Retryable marks an error that time may mend, such as a service being down. A
// job is retried for ever after those, and fails after three of any other kind.
// It leaves nil alone.
func Retryable(err error) error {
	if err == nil {
		return nil
	}
	return task.Retryable(err)
}

// Fatal marks an error that another attempt would only repeat, such as a missing
// input, so that the job fails at once. It leaves nil alone.
func Fatal(err error) error {
	if err == nil {
		return nil
	}
	return task.Fatal(err)
}

// OnThisHost marks an error that the job might not meet on another host, such as a missing folder.
// The job then tries the other hosts, and the error counts only if none will do. It leaves nil alone.
func OnThisHost(err error) error {
	if err == nil {
		return nil
	}
	return task.HostError{Err: err}
}

// BlamesRecord reports whether an error from a user's function is a reason to
// reject the record. It is, unless it is nil or marked with [Retryable] or [Fatal].
func BlamesRecord(err error) bool { return err != nil && !task.RetryableOrFatal(err) }
