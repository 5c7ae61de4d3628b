// Package snapshot works on a whole checkpoint or savepoint, with no job binary:
// it verifies, copies and exports one, and reads its state as JSON.
//
// docs/reference/savepoint-format.md describes the files.
package snapshot
