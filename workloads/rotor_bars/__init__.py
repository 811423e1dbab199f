"""The `rotor-bars` workload, which finds broken rotor bars by DSHAP-IFS and boosted trees."""
