# A cluster on one machine: etcd, two JobManagers and three TaskManagers.
# docs/operation/deploy.md walks through it. After a change to Weir's source, use `up --build`.
#
# Ports on 127.0.0.1, for jobmanager-1 and jobmanager-2:
#   6123, 6124               commands
#   8081, 8082               the dashboard, metrics and health checks
#
# Variables:
#   WEIR_SLOTS, WEIR_MEMORY  for each TaskManager
#   WEIR_IMAGE               the name of the image that is built. It has no shell, and runs as user 65532.
#   WEIR_BUILD_TARGET        "prebuilt" takes Linux binaries from bin/image/ and pulls nothing.
#                            That image has no CA certificates or time zones.
#   ETCD_IMAGE               it must start etcd, and have etcdctl
name: weir

x-weir: &weir
  image: ${WEIR_IMAGE:-weir:local}
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-daemon: &daemon
  <<: *weir
  restart: unless-stopped
  # A daemon hands over its work before it exits.
  stop_grace_period: 40s
  logging: &logging {driver: local}
  healthcheck:
    test: [CMD, weir, ready, "127.0.0.1:8081"]
    <<: &patience {interval: 5s, timeout: 10s, retries: 3, start_period: 2m}

x-jobmanager: &jobmanager
  <<: *daemon
  networks: [default, etcd]
  depends_on:
    credentials: {condition: service_completed_successfully}
    etcd: {condition: service_healthy}
  environment:
    WEIR_LISTEN: 0.0.0.0:6123
    WEIR_HTTP: 0.0.0.0:8081
    WEIR_ETCD: http://etcd:2379
    WEIR_STORAGE: file:///storage

x-taskmanager: &taskmanager
  <<: *daemon
  depends_on:
    daemon-credentials: {condition: service_completed_successfully}
  environment:
    WEIR_JOBMANAGER: &jobmanagers jobmanager-1:6123,jobmanager-2:6123
    WEIR_HTTP: 127.0.0.1:8081
    WEIR_SLOTS: ${WEIR_SLOTS:-2}
    WEIR_MEMORY: ${WEIR_MEMORY:-1GiB}

services:
  etcd:
    image: ${ETCD_IMAGE:-gcr.io/etcd-development/etcd:v3.6.16}
    restart: unless-stopped
    logging: *logging
    networks: [etcd]
    volumes: [etcd:/data]
    environment:
      ETCD_DATA_DIR: /data/etcd
      ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd:2379
    healthcheck:
      test: [CMD, etcdctl, endpoint, health]
      <<: *patience

  # Builds the image for all, and writes the credentials if there are none.
  credentials:
    <<: *weir
    build:
      context: .
      target: ${WEIR_BUILD_TARGET:-release}
    command: [credentials, init]
    network_mode: none
    volumes: [credentials:/credentials]

  jobmanager-1:
    <<: *jobmanager
    hostname: jobmanager-1
    command: [jobmanager, start]
    ports: ["127.0.0.1:6123:6123", "127.0.0.1:8081:8081"]
    volumes: [jobmanager-1:/data, credentials:/credentials:ro, storage:/storage]

  jobmanager-2:
    <<: *jobmanager
    hostname: jobmanager-2
    command: [jobmanager, start]
    ports: ["127.0.0.1:6124:6123", "127.0.0.1:8082:8081"]
    volumes: [jobmanager-2:/data, credentials:/credentials:ro, storage:/storage]

  # A job can read its TaskManager's credentials, so those are not the cluster's own.
  daemon-credentials:
    <<: *weir
    depends_on:
      jobmanager-1: {condition: service_healthy}
      jobmanager-2: {condition: service_healthy}
    environment:
      WEIR_JOBMANAGER: *jobmanagers
    command: [credentials, issue, taskmanagers, --role, daemon, --to, /data/credentials.pem, --if-missing]
    volumes: [credentials:/credentials:ro, daemon-credentials:/data]

  taskmanager-1:
    <<: *taskmanager
    hostname: taskmanager-1
    command: [taskmanager, start, --host, taskmanager-1]
    volumes: [taskmanager-1:/data, daemon-credentials:/credentials:ro, storage:/storage, files:/files]

  taskmanager-2:
    <<: *taskmanager
    hostname: taskmanager-2
    command: [taskmanager, start, --host, taskmanager-2]
    volumes: [taskmanager-2:/data, daemon-credentials:/credentials:ro, storage:/storage, files:/files]

  taskmanager-3:
    <<: *taskmanager
    hostname: taskmanager-3
    command: [taskmanager, start, --host, taskmanager-3]
    volumes: [taskmanager-3:/data, daemon-credentials:/credentials:ro, storage:/storage, files:/files]

  # The command line: docker compose run --rm weir jobs
  weir:
    <<: *weir
    profiles: [cli]
    environment:
      WEIR_JOBMANAGER: *jobmanagers
    volumes: [credentials:/credentials:ro, storage:/storage:ro, files:/files]

  # These two are for trying examples/payments. They ask for no password, and publish no port.
  kafka:
    image: apache/kafka:4.1.0
    profiles: [payments]
    restart: unless-stopped
    logging: *logging
    volumes: [kafka:/var/lib/kafka/data]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/9092"]
      <<: *patience

  postgres:
    image: postgres:17
    profiles: [payments]
    restart: unless-stopped
    logging: *logging
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./examples/payments/schema.sql:/docker-entrypoint-initdb.d/schema.sql:ro
    environment: {POSTGRES_USER: weir, POSTGRES_DB: shop, POSTGRES_HOST_AUTH_METHOD: trust}
    healthcheck:
      # While it makes the tables, the server listens only on a socket file.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, weir, --dbname, shop]
      <<: *patience

networks:
  # etcd asks for no password, so only the JobManagers are on its network, and the host has no address there.
  etcd:
    internal: true
    driver_opts:
      com.docker.network.bridge.inhibit_ipv4: "true"

volumes:
  credentials:
  daemon-credentials:
  kafka:
  postgres:
  etcd:
  storage: # checkpoints and job binaries
  files: # the jobs' own input and output
  jobmanager-1:
  jobmanager-2:
  taskmanager-1:
  taskmanager-2:
  taskmanager-3:
