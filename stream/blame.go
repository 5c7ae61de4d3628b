package stream

// BlamesRecord reports whether an error from a user's function is a reason to
// reject the record. It is, unless it is nil or marked with [Retryable] or [Fatal].
func BlamesRecord(err error) bool { return err != nil && !retryableOrFatal(err) }
