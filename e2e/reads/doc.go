// Package reads tests live reads of keyed state on real processes. Its tests need the build tag operations.
package reads
