// Package deploy follows docs/operation/deploy.md to the letter, by running the commands
// that it finds there. Its tests are behind the tag "deploy": see make
// test-install, test-compose and test-vms.
package deploy
