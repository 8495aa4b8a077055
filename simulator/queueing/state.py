"""The queues' state during a run, as records that compiled code can use.

Every network has a `System`. One with more than plain first-come, first-served queues has `Features` too. For the
others the loop is compiled with None in their place, which leaves their code out.
"""

from typing import Any, NamedTuple

import numpy as np

from simulator._records import record

EXPONENTIAL, FIXED_TIME, GAMMA, LOGNORMAL, QUANTILES, ATOMS, TRACE, STEPS, NEVER = range(9)
FIFO, LIFO, RANDOM, SHARING = range(4)
SERVED, ABANDONED, LOST, UNFINISHED = range(4)
BREAKDOWN, SHIFT, SHARED_END, NEW_SPEED, SEATING = range(5)
ENDLESS = 1e100  # stands for infinite servers in the tallies, where infinity times no time would be NaN

# Each visit has its own key, and each use of chance its own position in that key's stream. A job that another setting
# sends elsewhere then changes no other job's random numbers, and runs on one seed stay alike.
FOR_WORK, FOR_ROUTE, FOR_PATIENCE, FOR_RANK, FOR_NEXT_VISIT = range(5)

CLOCK = record(
    now="f8",
    free_job="u4",  # head of the list of unused jobs
    interval="u4",  # the present one, of those between the snapshots and the end of the warm-up
    first_measured="u4",
    past_end="u4",  # the interval in which the last jobs are followed out
    first_bin="i8",  # of response times
    jobs_made="i8",
    visits_kept="i8",
    unsettled="u4",  # the number of nodes that await `stations.settle`
    deadlocked="i4",  # a node, or −1
    searches="i8",  # for a deadlock
    has_ties="?",  # events can fall at the same instant
    is_seating="?",  # the present event gives out the servers at the end of one
    unseated="u4",  # the number of nodes that await it
    instant_end="f8",
)
QUEUE = record(
    pace="f8",  # time for a unit of work; infinite while the node is down
    servers="f8",
    inside="i4",
    busy="i4",  # jobs that hold a server
    head="u4",  # the waiting jobs: a list, or with features a heap
    tail="u4",
    free_slot="u4",  # head of the list of idle servers, without features
)
LANE = record(
    updated="f8",  # when the integrals over time were last brought up to date
    job_time="f8",
    held_time="f8",  # of jobs that hold a server
    waited="f8",  # in the visits that began in the measured time
    exponential_mean="f8",  # of the work, or 0 if `times` must be asked
    visits="i8",
    completions="i8",
    inside="i4",
    busy="i4",
    node="u4",
    job_class="u4",
    first_column="u4",  # its table in `routes`
    columns="u4",
)
ENTRY = record(  # of the jobs that entered by a lane
    arrivals="i8",
    departures="i8",
    departure_time="f8",
    measured="i8",  # those that were let in during the measured time, and the sums over them
    response_time="f8",
    wait="f8",
    abandoned="i8",
    lost="i8",
)
TIME = record(kind="i8", mean="f8", shape="f8", first="i8", count="i8", position="i8")  # `first` is in `table`
SOURCE = record(
    time="i8",  # in `times`
    first_column="u4",  # its table of lanes in `routes`
    columns="u4",
    remaining="i8",  # of a closed class's jobs; negative for an open one
    is_started="?",  # otherwise its next event only draws the time to its first job
    expected="f8",  # how many jobs a schedule has promised by the pending one
    due="f8",  # the sum of the gaps so far, and
    rounding="f8",  # what it lacks
)
SLOT = record(job="u4", next="u4", node="u4")  # a server, without features
JOB = record(
    entered="f8",  # NaN for an unused one
    queued="f8",  # when its present wait began; NaN if it is not waiting
    waited="f8",
    work="f8",
    key="u8",
    next="u4",
    lane="u4",
    entry="u4",
    hop="u4",
    interval="u4",  # in which its visit began
    entry_interval="u4",
)

STATION = record(
    discipline="i8",
    room="f8",
    loses="?",
    preempts="?",
    failed="?",
    is_unsettled="?",
    is_unseated="?",
    upstream="u4",  # its place in an order of the stations from the last to the first
    service="f8",  # the speed while it is up
    failure="f8",
    repair="f8",
    first_shift="i8",
    shifts="i8",
    shifts_begun="i8",
    period="f8",
    most_to_come="f8",  # servers, on any later shift
    shared_slot="u4",
    serving="u4",  # the jobs that hold a server, a list
    first_blocked="u4",  # those that wait elsewhere for a place here, a list
    last_blocked="u4",
    blocked="i4",  # jobs here that wait for a place elsewhere
    impatient="i4",
    search="i8",
    arrivals="i8",
    share="f8",  # of a server that each job in service gets
    virtual="f8",  # the work done for a job that has shared the servers since time 0
    updated="f8",
    staffed_time="f8",
    up_time="f8",
)
LANE_FEATURES = record(
    priority="f8",
    level="u4",  # the lane at this node that stands for all of this priority
    home="i4",  # the lane to which a closed class returns, or −1
    blocked="i4",
    last_rank="f8",  # of the last job to be served in random order
    work_time="f8",
    blocked_time="f8",
)
JOB_FEATURES = record(
    rank="f8",  # among jobs of one priority, the least is served first
    priority="f8",
    number="i8",
    visit="i8",  # its row in `visits`
    left="u4",  # in the heap of waiting jobs
    right="u4",
    parent="u4",
    previous="u4",  # in the list of those that hold a server
    next_blocked="u4",
    target="i4",  # the lane that blocks it, or −1
    may_abandon="?",
    ends_cycle="?",
)
TIMER = record(kind="u4", node="u4")
SHIFT_STEP = record(time="f8", servers="f8", most_to_come="f8")
VISIT = record(job="i8", arrived="f8", started="f8", finished="f8", left="f8", wait="f8", lane="u4", outcome="u4")


class System(NamedTuple):
    """All queues, jobs, pending events and tallies of one run."""

    clock: Any  # CLOCK (1,)
    queues: Any  # QUEUE (nodes,)
    lanes: Any  # LANE (lanes,)
    entries: Any  # ENTRY (lanes,)
    slots: Any  # SLOT (servers,)
    jobs: Any  # JOB (pool,)
    calendar: np.ndarray  # a slot for each server; or with features for each timer, and then for each job
    sources: Any  # SOURCE (sources,)
    arrivals: np.ndarray  # their calendar
    routes: Any  # COLUMN
    times: Any  # TIME: each lane's service, with features then its patience, and then each source's
    table: np.ndarray
    random: np.ndarray  # (sources + 1, 4): a generator for each source, and one to restart from a key
    waits: np.ndarray  # (intervals + 1, nodes): the sum, by the interval in which the visit began
    responses: np.ndarray  # (intervals + 1, 2): the number and the sum, by the interval in which the job entered
    bins: np.ndarray  # (classes, bins, 2): the same by size


class Features(NamedTuple):
    """What priorities, finite room, abandonment, shifts, breakdowns and records need."""

    stations: Any  # STATION (nodes,)
    lanes: Any  # LANE_FEATURES (lanes,)
    jobs: Any  # JOB_FEATURES (pool,)
    timers: Any  # TIMER: the calendar's first slots
    shifts: Any  # SHIFT_STEP
    unsettled: np.ndarray  # (nodes,): a stack
    unseated: np.ndarray  # (nodes,): another
    agenda: np.ndarray  # the calendar's slots, by the rank of their events within the present instant
    frontier: np.ndarray  # (nodes,): of the search for a deadlock
    failure_random: np.ndarray
    visits: Any  # VISIT; empty unless they are recorded
