# "An Advanced Diagnostic Approach for Broken Rotor Bar Detection and Classification in DTC
# Controlled Induction Motors by Leveraging Dynamic SHAP Interaction Feature Selection (DSHAP-IFS)
# GBDT Methodology", on simulated data. Add `scale: paper` to sample at 20 kHz.
# summary.csv has test_accuracy_loaded (25 to 100% load) and test_accuracy_no_load.
name: dshap-rotor-bars
problems:
  - {workload: rotor-bars, label: dshap}
  - {workload: rotor-bars, selection: shap, label: shap}
  - {workload: rotor-bars, selection: permutation, label: permutation}
  - {workload: rotor-bars, selection: none, label: all-features}  # by far the slowest
  - {workload: rotor-bars, shuffle_labels: true, label: shuffled-labels}
# The paper names no search method. `untuned` is its Table 2.
optimizers: [tpe, untuned]
budget: 40
seeds: 3
