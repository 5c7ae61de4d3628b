// Package rollback tests rollbacks and scheduled savepoints on real processes. It needs the build tag "operations".
package rollback
