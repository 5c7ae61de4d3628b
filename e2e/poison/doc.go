// Package poison tests records that a handler cannot take, on real processes. It needs the build tag "operations".
package poison
