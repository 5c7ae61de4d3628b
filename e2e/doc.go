// Package e2e tests Weir from outside: real daemons, the real command, real
// signals, and output checked against answers that plain loops compute.
//
// Package cluster is the harness, and package ledger the job that most tests run.
package e2e
