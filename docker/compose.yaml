# The job of docs/fraud.md: docker compose -f docker/compose.yaml up --build --scale worker=3
# No port is published: the broker has no login, so only these services can reach it.
name: streamgda

x-streamgda: &streamgda
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    STREAMGDA_BOOTSTRAP_SERVERS: kafka:9092
    STREAMGDA_CLIENT: confluent
    STREAMGDA_TOPIC: payments
    STREAMGDA_LABELS_TOPIC: chargebacks
    STREAMGDA_GROUP: fraud
  depends_on:
    topics:
      condition: service_completed_successfully

services:
  kafka:
    image: &kafka apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --list
      interval: 10s
      retries: 12

  topics:
    image: *kafka
    entrypoint: [sh, -ec]
    command:
      - |
        create="/opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists"
        $$create --topic payments --partitions 3
        $$create --topic chargebacks --partitions 1
        $$create --topic fraud-predictions --partitions 3
    depends_on:
      kafka:
        condition: service_healthy

  feeder:
    <<: *streamgda
    command: produce payments.jsonl --pace 1 --new-timestamps

  worker:
    <<: *streamgda
    command: >-
      consume --target outcome --default-label fine --max-wait 8s
      --threshold fraud=${THRESHOLD:-0.2} --health-port 8000 --status-interval 5
    restart: unless-stopped
    stop_grace_period: 30s
    deploy:
      replicas: 2
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:8000/ready")

  alerts:
    image: *kafka
    entrypoint: [sh, -c]
    command:
      - >-
        /opt/kafka/bin/kafka-console-consumer.sh --bootstrap-server kafka:9092
        --topic fraud-predictions --from-beginning
        | while read -r line; do case $$line in *'"label":"fraud"'*) echo "$$line";; esac; done
    depends_on:
      topics:
        condition: service_completed_successfully

volumes:
  kafka:
