# The paper's comparison networks (table 4) and small-sample study (figure 14), without a search.
name: ecwgeo-analog-filter-ablation
problems:
  - {workload: analog-filter, label: atfcnn}
  - {workload: analog-filter, label: tfcnn, model: tfcnn}
  - {workload: analog-filter, label: cnn, model: cnn}
  - {workload: analog-filter, label: bpnn, model: bpnn}
  - {workload: analog-filter, label: rnn, model: rnn}
  - {workload: analog-filter, label: atfcnn unwhitened, whiten: false}
  - {workload: analog-filter, label: atfcnn 75%, model: atfcnn, train_fraction: 0.75}
  - {workload: analog-filter, label: tfcnn 75%, model: tfcnn, train_fraction: 0.75}
  - {workload: analog-filter, label: cnn 75%, model: cnn, train_fraction: 0.75}
  - {workload: analog-filter, label: atfcnn 50%, model: atfcnn, train_fraction: 0.5}
  - {workload: analog-filter, label: tfcnn 50%, model: tfcnn, train_fraction: 0.5}
  - {workload: analog-filter, label: cnn 50%, model: cnn, train_fraction: 0.5}
  - {workload: analog-filter, label: atfcnn 25%, model: atfcnn, train_fraction: 0.25}
  - {workload: analog-filter, label: tfcnn 25%, model: tfcnn, train_fraction: 0.25}
  - {workload: analog-filter, label: cnn 25%, model: cnn, train_fraction: 0.25}
optimizers: [untuned]
budget: 1
seeds: 3
