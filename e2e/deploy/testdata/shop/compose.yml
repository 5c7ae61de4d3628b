# Stand-ins for the images of Kafka and Postgres. They run the host's Java, kcat and Postgres, and Kafka's jars.
x-stand-in: &stand-in
  image: ${ETCD_IMAGE} # Any image will do.
  tmpfs: [/tmp:mode=1777, /var/run/postgresql:mode=1777]
  environment: {PATH: "/usr/bin:/usr/lib/postgresql/15/bin"}
  volumes:
    - /usr:/usr:ro
    - /usr/bin:/bin:ro
    - /usr/lib:/lib:ro
    - /usr/lib64:/lib64:ro
    - /etc/alternatives:/etc/alternatives:ro
    - /etc/java-17-openjdk:/etc/java-17-openjdk:ro
    - /etc/passwd:/etc/passwd:ro
    - ${KAFKA_JARS}:/jars:ro
    - ${WEIR}/e2e/deploy/testdata/shop:/opt/kafka/bin:ro

services:
  kafka:
    <<: *stand-in
    command: [/opt/kafka/bin/start-kafka]
  postgres:
    <<: *stand-in
    user: "65534" # nobody
    command: [/opt/kafka/bin/start-postgres]
