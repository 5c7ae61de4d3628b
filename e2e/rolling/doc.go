// Package rolling tests file sinks that keep files open across checkpoints, on real processes. `make test-s3` runs it.
package rolling
