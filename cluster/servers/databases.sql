-- Runs once, on an empty volume. Optuna and MLflow both have a table `alembic_version`, so they
-- cannot share a database.
\getenv hpo_password HPO_DB_PASSWORD
\getenv mlflow_password MLFLOW_DB_PASSWORD

CREATE ROLE hpo LOGIN PASSWORD :'hpo_password';
CREATE DATABASE hpo OWNER hpo;

CREATE ROLE mlflow LOGIN PASSWORD :'mlflow_password';
CREATE DATABASE mlflow OWNER mlflow;
CREATE DATABASE mlflow_users OWNER mlflow;

REVOKE ALL ON DATABASE hpo, mlflow, mlflow_users FROM PUBLIC;
