# A cluster on one machine: etcd, two JobManagers and three TaskManagers.
# docs/operation/deploy.md walks through it.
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
  depends_on: [jobmanager-1, jobmanager-2]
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

  taskmanager-1:
    <<: *taskmanager
    hostname: taskmanager-1
    command: [taskmanager, start, --host, taskmanager-1]
    volumes: [taskmanager-1:/data, credentials:/credentials:ro, storage:/storage, files:/files]

  taskmanager-2:
    <<: *taskmanager
    hostname: taskmanager-2
    command: [taskmanager, start, --host, taskmanager-2]
    volumes: [taskmanager-2:/data, credentials:/credentials:ro, storage:/storage, files:/files]

  taskmanager-3:
    <<: *taskmanager
    hostname: taskmanager-3
    command: [taskmanager, start, --host, taskmanager-3]
    volumes: [taskmanager-3:/data, credentials:/credentials:ro, storage:/storage, files:/files]

  # The command line: docker compose run --rm weir jobs
  weir:
    <<: *weir
    profiles: [cli]
    environment:
      WEIR_JOBMANAGER: *jobmanagers
    volumes: [credentials:/credentials:ro, storage:/storage:ro, files:/files]

networks:
  # etcd asks for no password, so only the JobManagers are on its network, and the host has no address there.
  etcd:
    internal: true
    driver_opts:
      com.docker.network.bridge.inhibit_ipv4: "true"

volumes:
  credentials:
  etcd:
  storage: # checkpoints and job binaries
  files: # the jobs' own input and output
  jobmanager-1:
  jobmanager-2:
  taskmanager-1:
  taskmanager-2:
  taskmanager-3:
