"""The relay that puts the gate in front of another ACP agent."""
