"""Dopamine agents: the acting protocol, joining a learner to a replay memory."""
