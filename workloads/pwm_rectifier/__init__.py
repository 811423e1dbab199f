"""pwm_rectifier"""
