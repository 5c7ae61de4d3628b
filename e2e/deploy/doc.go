// Package deploy follows docs/operation/deploy.md to the letter, by running the commands that it finds there, and
// upgrades a cluster by the steps in CHANGELOG.md. Its tests are behind the tag "deploy", and each has a make target:
//
//   - test-install needs git.
//   - test-compose needs Docker with Compose, micromamba, and Debian 12's postgresql, kcat, maven and Java 17. It pulls no
//     image. It builds the target "prebuilt", and makes stand-ins for the images of etcd, Kafka and Postgres.
//   - test-vms needs root, iproute2, debootstrap and systemd-container. A script stands in for ssh.
//   - test-upgrade needs micromamba, and the first release's commit in the clone.
package deploy
