"""Run by test_installed.py, in the environment that has TF-Agents."""

import os

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import gymnasium
from tf_agents.environments import utils

from plasticity_dopamine.integrations.tf_agents import SwitchingPyEnvironment

FIRE = 1
options = {"tasks": ["Breakout", "Pong"], "frames_per_visit": 1000, "max_episode_frames": 800}
environment = SwitchingPyEnvironment(gymnasium.make("SwitchingALE-v0", **options), seed=0)
discounts = {}
environment.reset()
for _ in range(500):
    step = environment.step(FIRE)
    if step.is_last():
        discounts[environment.get_info()["ended_by"]] = float(step.discount)
assert discounts == {"terminal": 0, "switch": 1, "time_limit": 1}, discounts
assert step.observation.shape == (84, 84, 4)
utils.validate_py_environment(environment, episodes=2)
