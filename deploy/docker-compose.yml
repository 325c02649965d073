# Run ./make-secrets HOST first. docs/deployment.md has the steps.
name: remote-llm

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-server: &server
  <<: *confined
  image: ${REMOTE_LLM_IMAGE:-remote-llm}
  build: { context: .., dockerfile: deploy/Dockerfile }
  env_file: secrets/shared.env
  tmpfs: [/tmp]
  depends_on:
    redis: { condition: service_healthy }

x-settings: &settings
  REDIS_URL: redis://:${REDIS_PASSWORD:?run ./make-secrets}@redis:6379
  PUBLIC_URL: ${PUBLIC_URL:?run ./make-secrets}
  BEHIND_PROXY: "on"

x-gateway-settings: &gateway-settings
  <<: *settings
  CGROUP_DELEGATED: "on"
  OBJECT_STORE_URL: s3://remote-llm?endpoint=http://objects:8333&access_key_id=remote-llm&secret_access_key=${OBJECT_STORE_PASSWORD}

x-gateway: &gateway
  <<: *server
  command: [--services, gateway]
  # Provider keys and the other settings of .env.example. Only gateways get the second file.
  env_file: [secrets/shared.env, secrets/gateway.env]
  networks: [default, objects]
  # Longer than DRAIN_TIME and the last saves.
  stop_grace_period: 90s
  # The sandbox makes a user namespace and mounts in it, which these three would forbid. It needs
  # no capability.
  security_opt:
    - no-new-privileges
    - seccomp=./seccomp.json
    - apparmor=${APPARMOR_PROFILE:-unconfined}
    - systempaths=unconfined
    # Delegates the container's own cgroup to it. Docker before 28 does not know this line.
    - writable-cgroups=true
  healthcheck:
    test: [CMD, curl, --fail, --silent, http://127.0.0.1:8080/health]

services:
  gateway-1:
    <<: *gateway
    environment: { <<: *gateway-settings, NODE_URL: "http://gateway-1:8080" }
    volumes: [gateway-1:/var/lib/remote-llm]

  gateway-2:
    <<: *gateway
    environment: { <<: *gateway-settings, NODE_URL: "http://gateway-2:8080" }
    volumes: [gateway-2:/var/lib/remote-llm]

  api:
    <<: *server
    command: [--services, api]
    environment: { <<: *settings, API_GATEWAY_URL: "http://nginx:8000" }

  admin:
    <<: *server
    command: [--services, admin]
    environment:
      <<: *settings
      ADMIN_TOKEN: ${ADMIN_TOKEN:?run ./make-secrets}

  redis:
    <<: *confined
    image: redis:7.4
    user: redis
    command: [sh, -c, 'exec redis-server /etc/redis.conf --requirepass "$$REDISCLI_AUTH"']
    environment: { REDISCLI_AUTH: "${REDIS_PASSWORD:?run ./make-secrets}" }
    volumes: [./redis/redis.conf:/etc/redis.conf:ro, redis:/data]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

  objects:
    <<: *confined
    image: chrislusf/seaweedfs:4.18
    user: seaweed
    entrypoint: [/start]
    working_dir: /data
    environment:
      AWS_ACCESS_KEY_ID: remote-llm
      AWS_SECRET_ACCESS_KEY: ${OBJECT_STORE_PASSWORD:?run ./make-secrets}
    networks: [objects]
    tmpfs: [/tmp]
    volumes: [./objects/start:/start:ro, objects:/data]

  nginx:
    <<: *confined
    image: nginxinc/nginx-unprivileged:1.28
    ports: ["${HTTPS_PORT:-443}:8443"]
    tmpfs: [/tmp]
    volumes:
      - ./nginx/nginx.conf:/etc/nginx/nginx.conf:ro
      - ./nginx/upstreams.conf:/etc/nginx/upstreams.conf:ro
      - ./secrets/tls:/etc/nginx/tls:ro
    # nginx looks its upstreams up when it starts, so it restarts with them.
    depends_on:
      gateway-1: &upstream { condition: service_started, restart: true }
      gateway-2: *upstream
      api: *upstream
      admin: *upstream

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes: [./prometheus:/etc/prometheus:ro, prometheus:/prometheus]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./make-secrets}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    tmpfs: [/tmp]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

networks:
  objects: { internal: true }

volumes:
  objects:
  gateway-1:
  gateway-2:
  redis:
  prometheus:
  grafana:
