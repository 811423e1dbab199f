"""Open switches in a three-phase PWM rectifier, found by MEEMD and a deep belief network."""
