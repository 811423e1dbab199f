"""charging_module"""
