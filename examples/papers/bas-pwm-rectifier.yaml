# "Open-Circuit Fault Diagnosis of Three-Phase PWM Rectifier Using Beetle Antennae Search Algorithm
# Optimized Deep Belief Network", on simulated data. Add `scale: paper` for the paper's sizes.
name: bas-pwm-rectifier
problems:
  - {workload: pwm-rectifier, label: dbn}
  - {workload: pwm-rectifier, model: bpnn, label: bpnn}
  - {workload: pwm-rectifier, model: bpnn-weights, label: bpnn-weights}
  # Any of the models solves the default case. Here there is something left to tune.
  - {workload: pwm-rectifier, locked: false, label: dbn-free-injection}
  - {workload: pwm-rectifier, shuffle_labels: true, label: shuffled-labels}
optimizers: [bas, ga, untuned]
budget: 40
seeds: 3
