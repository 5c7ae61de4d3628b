// Package snapshot works on a whole checkpoint or savepoint, with no job binary:
// it checks one against a plan, verifies, copies and exports it, and reads its state as JSON.
//
// docs/savepoint-format.md describes the files.
package snapshot
