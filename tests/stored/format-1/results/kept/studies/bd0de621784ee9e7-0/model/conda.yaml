channels:
- conda-forge
dependencies:
- python=3.11.7
- pip<=23.2.1
- pip:
  - cloudpickle==3.1.3
  - mlflow==3.19.0
  - numpy==2.4.6
  - pandas==3.1.2
name: mlflow-env
