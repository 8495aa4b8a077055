"""What a study is for: what a round should find out, which setting is the answer, and when to stop.

Glossary
--------
leader      The answer as it stands.
contender   The best setting of one posterior draw. The leader's ``regret`` in that draw is how much worse it is.
gap         The 95% quantile of the answer's regret.
target      A point that a goal wants to know better, for the ``stake`` that depends on it.
scout       A run that is made whatever the model expects to learn from it.
usual loss  How much worse than the answer a typical setting is.
"""
