# Li et al., "State Identification of Charging Module Based on SN-EMD-SSEE and DBO-HKELM",
# doi:10.1002/eng2.70039, on simulated data. Add `scale: paper` for 100 runs per state.
name: dbo-charging-module
problems:
  - {workload: charging-module, label: hkelm}
  - {workload: charging-module, model: kelm, label: kelm}
  - {workload: charging-module, model: elm, label: elm}
  - {workload: charging-module, features: paper, label: hkelm-entropies-only}
  - {workload: charging-module, features: wavelet, label: hkelm-wavelet-packets}
  - {workload: charging-module, shuffle_labels: true, label: shuffled-labels}
optimizers: [dbo, random, untuned]
budget: 40
seeds: 3
