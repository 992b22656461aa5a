"""The structures that hold an integrator's memory. They know nothing of FMUs."""

from fmuloop._support.native.structs import Floats, Ints, Stateless, Struct

MAX_LEVELS = 40  # of a `PhiCache`


class Method(Struct):
    """A Runge-Kutta pair whose last stage is the solution, or the exponential step, with its record."""

    is_exponential: bool
    stages: int
    nodes: Stateless[Floats]
    weights: Stateless[Floats]  # the strictly lower triangle, row after row
    diagonal: float  # zero for an explicit method
    error_weights: Stateless[Floats]
    error_exponent: float
    least_work: float  # of one step
    has_lighter: bool  # the method before it in the list is cheaper, and serves for its short steps
    steps: int
    next_trial: int
    trial_gap: int


class Newton(Struct):
    jacobian: Floats
    factors: Floats
    pivots: Ints
    band: int  # how far from the diagonal the Jacobian has entries
    base: Floats
    correction: Floats
    has_jacobian: bool
    jacobian_time: float
    factored_for: float


class PhiCache(Struct):
    """What the exponential step keeps: the Jacobian's entries, and Φ for each level, by columns."""

    longest_step: float
    is_trusted: bool  # a plant of the library, whose nonlinear terms all show at the end of a step
    rows: Ints
    columns: Ints
    entries: Floats
    entry_count: int
    levels: Floats
    level_count: int
    built_at: float
    slope: Floats
    term: Floats
    following: Floats


class WatchedInputs(Struct):
    values: Ints
    last_values: Ints
    last_changes: Floats


class StepLimits(Struct):
    """One slot for each event indicator, and a last one for kinks."""

    steps: Floats
    last_changes: Floats
    last_phases: Floats  # the time between the last two changes
    shortest: float
    for_delays: float
    last_error: float
    kink_end: float  # of the step that found the last kink
    cautious_steps: int  # left for that kink
    steps_taken: int
    inputs: list[WatchedInputs]
    restarts: int


class EventSeries(Struct):
    """The last events that made a state jump, for as long as each came sooner than the one before."""

    count: int
    first_gap: float
    last_gap: float
    last_time: float
    deadline: float  # for the next event


class Solver(Struct):
    """The integrator's memory, for one subsystem."""

    time: float
    tolerance: float
    max_step: float
    forcing_step: float  # the longest step that follows the signals of the present span
    light_step: float  # up to which a lighter method is worth a try
    limits: StepLimits
    may_hide_features: bool  # between two evaluations, so that `limits` apply
    series: EventSeries
    step: float
    states: Floats
    trial: Floats
    slopes: Floats  # one row a stage
    errors: Floats
    sizes: Floats  # the largest magnitude of each state so far, or its floor
    speeds: Floats  # and that of its derivative
    usual_step: float
    least_share: float  # of its size: no state is judged against less
    floors: Floats  # nor against less than this
    noise_floors: Floats  # its floor unless it has proved smooth
    highest_floors: Stateless[Floats]
    evidence: Ints  # steps on which it was smooth; or, below zero, noisy
    has_small_states: bool
    may_lower_floors: bool
    rejections_in_a_row: int
    slope_is_current: bool
    indicators: Floats
    trial_indicators: Floats
    step_end: Floats  # the states there, while `trial` looks for an event inside the step
    span_start: float
    opening_step: float  # what served last time, just after the inputs had jumped
    newton: Newton
    phi: PhiCache
    methods: list[Method]
    method: Method
    incumbent: Method  # while `method` is on trial
    fallback: Method  # while `method` is the exponential step
    incumbent_cost: float  # zero unless `method` is on trial
    reviews: int
    window_attempts: int
    window_spans: int
    window_start: float
    window_work: int
    lost_crossings: int  # steps in a row that were cut short at a crossing, and then had none
    rescues: int  # of a step that had become too short
    rescue_end: float
    window_rejections: int
    evaluations: int
    rejections: int
    events: int
    last_event_time: float
    crowded_events: int
