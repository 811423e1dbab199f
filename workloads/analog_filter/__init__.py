"""analog_filter"""
