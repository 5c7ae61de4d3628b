// Package scale tests a wide job and a long run. `make test-wide` and `make test-soak` run them.
package scale
