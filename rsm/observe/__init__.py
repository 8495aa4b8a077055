"""From runs to one normal value a site, which a Gaussian process can take.

Glossary
--------
site        A distinct setting on the unit cube, with all its runs.
likelihood  How runs scatter about their mean. It sums them up as normal values z, with the variances ``noise``.
link        The map from the latent process z to the mean response.
sharing     How the noise of runs on one seed goes together.
"""
