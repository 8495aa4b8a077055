"""Agents that route jobs: value nets, policies, and the rules that join them."""
