# Elasticsearch, Kibana, an agent and the analyses on one host. `make stack` writes .env and starts them.
# docs/stack.md describes the services and the variables.
name: logpipe

x-logging: &logging
  driver: local # rotates, unlike the default

x-logpipe: &logpipe
  build: .
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: *logging

x-server: &server
  LOGPIPE_ELASTICSEARCH__URL: https://elasticsearch:9200
  LOGPIPE_ELASTICSEARCH__CA_FILE: /ca/ca.crt
  no_proxy: elasticsearch,kibana,localhost,127.0.0.1 # Docker hands its client's proxy to every container

x-superuser: &superuser
  LOGPIPE_ELASTICSEARCH__USERNAME: elastic
  LOGPIPE_ELASTICSEARCH__PASSWORD: ${ELASTIC_PASSWORD:?run make stack, which writes .env}

x-settings: &settings
  # The examples bring their own config. With STACK_LOGS, it is /etc/logpipe/logpipe.toml.
  LOGPIPE_CONFIG: /logs${STACK_LOGS:+/../etc/logpipe}/logpipe.toml
  LOGPIPE_DATA_DIR: /var/lib/logpipe
  TZ: ${STACK_TIMEZONE:?run make stack, which writes .env}

x-logs: &logs
  type: bind
  source: ${STACK_LOGS:-./examples}
  target: /logs
  read_only: true
  bind: { create_host_path: false }

x-config: &config
  type: bind
  source: ${STACK_CONFIG:-./deploy/stack/config}
  target: /etc/logpipe
  read_only: true
  bind: { create_host_path: false }

services:
  certificates:
    image: &elasticsearch docker.elastic.co/elasticsearch/elasticsearch:9.5.6
    user: "0:0" # new volumes belong to root
    network_mode: none
    entrypoint: [bash, /opt/stack/certificates.sh]
    command: [/ca, /tls]
    volumes:
      - ./deploy/stack/certificates.sh:/opt/stack/certificates.sh:ro
      - ca:/ca
      - elasticsearch-tls:/tls

  elasticsearch:
    image: *elasticsearch
    depends_on:
      certificates: { condition: service_completed_successfully }
    environment:
      ELASTIC_PASSWORD: ${ELASTIC_PASSWORD:?run make stack, which writes .env}
      ES_JAVA_OPTS: -Xms${STACK_HEAP:-1g} -Xmx${STACK_HEAP:-1g}
      discovery.type: single-node
      transport.host: 127.0.0.1
      xpack.license.self_generated.type: basic
      xpack.security.enabled: "true"
      xpack.security.http.ssl.enabled: "true"
      xpack.security.http.ssl.key: certs/elasticsearch.key
      xpack.security.http.ssl.certificate: certs/elasticsearch.crt
    ports: ["127.0.0.1:${STACK_ES_PORT:-9200}:9200"]
    volumes:
      - ca:/ca:ro
      - elasticsearch-tls:/usr/share/elasticsearch/config/certs:ro
      - elasticsearch-data:/usr/share/elasticsearch/data
    healthcheck:
      test: [CMD-SHELL, "curl -s --cacert /ca/ca.crt https://localhost:9200 | grep -q 'missing authentication'"]
      interval: 10s
      timeout: 10s
      start_period: 5m
    stop_grace_period: 1m
    restart: unless-stopped
    logging: *logging

  setup:
    <<: *logpipe
    depends_on:
      elasticsearch: { condition: service_healthy }
    command:
      - sh
      - -c
      - python /opt/stack/credentials.py agent=/keys/agent/api-key correlate=/keys/correlate/api-key && logpipe setup
    environment:
      <<: [*server, *superuser]
      KIBANA_PASSWORD: ${KIBANA_PASSWORD:?run make stack, which writes .env}
    volumes:
      - ca:/ca:ro
      - agent-key:/keys/agent
      - correlate-key:/keys/correlate

  kibana:
    image: docker.elastic.co/kibana/kibana:9.5.6
    depends_on:
      setup: { condition: service_completed_successfully }
    environment:
      KIBANA_PASSWORD: ${KIBANA_PASSWORD:?run make stack, which writes .env}
      KIBANA_ENCRYPTION_KEY: ${KIBANA_ENCRYPTION_KEY:?run make stack, which writes .env}
    ports: ["127.0.0.1:${STACK_KIBANA_PORT:-5601}:5601"]
    volumes:
      - ./deploy/stack/kibana.yml:/usr/share/kibana/config/kibana.yml:ro
      - ca:/ca:ro
      - kibana-data:/usr/share/kibana/data
    healthcheck:
      # It redirects to the login page once it has reached Elasticsearch and is ready.
      test: [CMD-SHELL, "curl -sI http://localhost:5601 | grep -q '^HTTP/1.1 302'"]
      interval: 10s
      timeout: 10s
      start_period: 10m
    restart: unless-stopped
    logging: *logging

  # Apart from `setup`, so that logs are collected even while Kibana is not well.
  dashboards:
    <<: *logpipe
    depends_on:
      kibana: { condition: service_healthy }
    command: [logpipe, setup, --kibana, "http://kibana:5601"]
    environment:
      <<: [*server, *superuser]
      LOGPIPE_ELASTICSEARCH__ALLOW_CREDENTIALS_OVER_HTTP: kibana # on the stack's own network
    volumes:
      - ca:/ca:ro

  agent:
    <<: *logpipe
    depends_on:
      setup: { condition: service_completed_successfully }
    command: [logpipe, run, --metrics-port, "9479"]
    # Event ids depend on the host's name, and a container would get a new one each time.
    hostname: ${STACK_HOST:?run make stack, which writes .env}
    group_add: &groups ["${STACK_GROUP:-10001}"]
    environment:
      <<: [*server, *settings]
      API_KEY_FILE: /keys/agent/api-key
    volumes:
      - *logs
      - *config
      - ca:/ca:ro
      - agent-key:/keys/agent:ro
      - agent-data:/var/lib/logpipe
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9479/health')"]
      interval: 30s
      timeout: 10s
      start_period: 1m
    stop_grace_period: 45s
    restart: unless-stopped

  correlate:
    <<: *logpipe
    depends_on:
      # `up --wait` takes a service that has ended for a failure, unless another waits for that.
      dashboards: { condition: service_completed_successfully }
    command: [logpipe, correlate, --every, "${STACK_EVERY:-5m}"]
    group_add: *groups
    environment:
      <<: [*server, *settings]
      API_KEY_FILE: /keys/correlate/api-key
      LOGPIPE_ALERTS__NOTIFY: ${STACK_NOTIFY:-}
    volumes:
      - *logs # for APEL's configuration and outgoing messages
      - *config
      - ca:/ca:ro
      - correlate-key:/keys/correlate:ro
      - correlate-data:/var/lib/logpipe # what the receivers of alerts were told
    healthcheck:
      test: [CMD, logpipe, search, --count, --since, 1h]
      interval: 1m
      timeout: 40s
      start_period: 1m
    restart: unless-stopped

volumes:
  ca:
  elasticsearch-tls:
  elasticsearch-data:
  kibana-data:
  agent-key:
  agent-data:
  correlate-key:
  correlate-data:
