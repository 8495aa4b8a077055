"""Calibrate the agents in one scenario of Dahlem (2010, chapter 6).

rsm run studies/calibrate_thesis.py --out results/thesis-100/bbv-1.2-wpl -- bbv-1.2-wpl
rsm run studies/calibrate_thesis.py --out results/thesis-1000/er-1.2-wpl -- er-1.2-wpl --nodes 1000
"""

from scenarios import command_line, named

parser = command_line(__doc__)
parser.add_argument("scenario", nargs="?", type=named, default="er-1.2-wpl")
options = parser.parse_args()
study = options.scenario.study(options.nodes)
