"""npc_inverter"""
