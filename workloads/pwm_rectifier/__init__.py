"""The `pwm-rectifier` workload, which finds open switches by MEEMD and a deep belief network."""
