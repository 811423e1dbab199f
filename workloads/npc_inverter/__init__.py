"""The `npc-inverter` workload, which finds open switches of an inverter with DR-SE-NPCNet."""
