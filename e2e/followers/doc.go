// Package followers tests followers and standbys on real processes. Its tests need the build tag operations.
package followers
