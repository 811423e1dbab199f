# PostgreSQL and an MLflow server, both behind passwords and on loopback; see docs/clusters.md.
name: hpo

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/clusters.md}
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
      HPO_DB_PASSWORD: ${HPO_DB_PASSWORD:?see docs/clusters.md}
      MLFLOW_DB_PASSWORD: ${MLFLOW_DB_PASSWORD:?see docs/clusters.md}
    ports: ["${HPO_BIND:-127.0.0.1}:5432:5432"]
    volumes:
      - databases:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      # Over TCP, which stays closed until the databases exist.
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 2s
      retries: 30

  mlflow:
    build: {context: ../.., dockerfile: cluster/Dockerfile, target: mlflow}
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
    command:
      - mlflow
      - server
      - --app-name=basic-auth
      - --host=0.0.0.0 # within the container; `ports` decides who can reach it
      - --port=5000
      - --workers=2
      - --backend-store-uri=postgresql+psycopg://mlflow@postgres/mlflow
      - --artifacts-destination=/srv/hpo/artifacts
    environment:
      PGPASSWORD: ${MLFLOW_DB_PASSWORD:?see docs/clusters.md}
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_ADMIN_PASSWORD:?see docs/clusters.md}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?see docs/clusters.md}
      MLFLOW_AUTH_CONFIG_PATH: /etc/mlflow/auth.ini
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      # Passed on if set. MLflow needs them to answer under a host name.
      MLFLOW_SERVER_ALLOWED_HOSTS:
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS:
    ports: ["${HPO_BIND:-127.0.0.1}:5000:5000"]
    volumes:
      - artifacts:/srv/hpo
      - ./auth.ini:/etc/mlflow/auth.ini:ro

volumes:
  databases:
  artifacts:
