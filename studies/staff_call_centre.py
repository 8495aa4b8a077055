"""The cheapest shifts with which a call centre answers 80% of its calls within 20 seconds.

rsm run studies/staff_call_centre.py
"""

from scipy import stats

import rsm
import simulator

HOUR, DAYS = 3600, 5
CALLS_AN_HOUR = dict(enumerate([70, 150, 260, 300, 270, 220, 240, 250, 220, 170, 130, 100, 70, 40]))  # from 7:00
SHIFTS = {"early": (0, 8), "middle": (2, 10), "late": (6, 14), "morning": (2, 6)}  # hours since opening
WAGES = {"early": 20, "middle": 20, "late": 23, "morning": 22}  # an hour

calls = simulator.JobClass(
    arrival={"desk": simulator.Schedule({h * HOUR: n / HOUR for h, n in (CALLS_AN_HOUR | {14: 0}).items()}, 24 * HOUR)},
    service={"desk": stats.lognorm(0.6, scale=150)},  # 180 s on average
    patience=1 / 240,
)


def simulate(seed: int, **staff: int) -> dict[str, float]:
    """Measure a working week. A caller who hangs up has not been answered."""
    on_duty = {h * HOUR: sum(staff[name] for name, (on, off) in SHIFTS.items() if on <= h < off) for h in range(15)}
    desk = simulator.Station(servers=simulator.Schedule(on_duty, 24 * HOUR))
    centre = simulator.Network.build({"desk": desk}, {"calls": calls})
    run = simulator.simulate(centre, until=DAYS * 24 * HOUR, warmup=0, seed=seed, record=True)
    in_time = run.visits.started - run.visits.arrived <= 20
    return {
        "cost": sum(staff[name] * (off - on) * WAGES[name] for name, (on, off) in SHIFTS.items()),
        "answered": in_time.mean(),
        "worst_hour": in_time.groupby(run.visits.arrived // HOUR % 24).mean().min(),
        "abandoned": run.summary["abandoned"],
    }


study = rsm.Study(
    simulate,
    factors=dict.fromkeys(SHIFTS, rsm.Factor(0, 14, integer=True)),
    response="cost",
    constraints={
        "answered": (0.8, None),
        "worst_hour": (0.5, None),
    },  # or it is cheapest to leave the evening unstaffed
    start={"early": 10, "middle": 8, "late": 8, "morning": 0},
    common_seeds=True,
    budget=200,
)
