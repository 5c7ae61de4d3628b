package file

import "errors"

func openBucket(string) (store, error) { return nil, errors.New("s3:// is not supported") }
