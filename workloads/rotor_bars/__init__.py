"""Broken rotor bars under direct torque control, found by DSHAP-IFS and boosted trees."""
