"""The structures that the compiled loop works on. Python fills them in; `loop.run` takes a `System`."""

from enum import IntEnum

import numpy as np

from fmuloop._support.native.structs import Floats, Ints, Struct

NEVER = 2**62
INNER_RUNG = 40  # the last of a ladder


class NumberType(IntEnum):
    """How a value is stored. The three that fill a word come first."""

    FLOAT64 = 0
    INT64 = 1
    UINT64 = 2
    FLOAT32 = 3
    INT32 = 4
    UINT32 = 5
    INT16 = 6
    UINT16 = 7
    INT8 = 8
    UINT8 = 9
    BOOL = 10


NUMBERS = {np.dtype(number.name.lower()): number for number in NumberType}


class Fault(IntEnum):
    NONE = 0
    NOT_FINITE = 1
    BLOCK_RAISED = 2
    FMU_STATUS = 3
    STEP_TOO_SMALL = 4
    TOO_MANY_STEPS = 5
    CHATTER = 6
    TERMINATED = 7
    INTERRUPTED = 8


class Pulse(IntEnum):
    """The cells of `Monitor.pulse`, which a supervising process may watch."""

    COMPONENT = 0
    TICK = 1
    STOP = 2  # set from outside, to make the loop hand back


class Monitor(Struct):
    pulse: Ints
    fault: int
    fault_detail: int  # the address of a value, the index of a state, or an FMI status
    fault_time: float
    terminated: bool
    work_left: int  # in instants and evaluations; at zero the loop hands back to Python
    poll: int  # a callback, for Ctrl-C within a sample that is too long to wait for
    poll_words: Ints


class Cell(Struct):
    address: int
    number: int


class Link(Struct):
    source: Cell
    target: Cell
    gain: float
    offset: float
    is_copy: bool  # a whole word with no conversion
    source_address: int
    target_address: int


class Shape(IntEnum):
    HELD_TABLE = 0
    LINEAR_TABLE = 1
    CHIRP = 2
    NOISE = 3


class Term(Struct):
    shape: int
    times: Floats
    values: Floats
    cursor: int
    amplitude: float
    start: float
    stop: float
    frequency: float  # of a chirp at its start, or of new noise values
    sweep_rate: float  # in Hz/s, or in 1/s where the sweep is logarithmic
    logarithmic: bool
    phase: float
    seed: int


class Signal(Struct):
    value: float
    constant: float
    terms: list[Term]
    links: list[Link]


class Transfer(Struct):
    """One call of an FMI getter or setter."""

    function: int
    references: int
    reference_count: int
    values: int
    value_count: int


class Method(Struct):
    """A Runge-Kutta pair whose last stage is the solution, or the exponential step, with its record."""

    is_exponential: bool
    stages: int
    nodes: Floats
    weights: Floats  # the strictly lower triangle, row after row
    diagonal: float  # zero for an explicit method
    error_weights: Floats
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
    """What the exponential step keeps: the Jacobian's entries, and Φ for each rung, column after column."""

    longest_step: float
    ignores_time: bool  # the plant is known to have no fast forcing by time
    rows: Ints
    columns: Ints
    entries: Floats
    entry_count: int
    rungs: Floats
    height: int
    has_inner_rung: bool
    built_at: float
    slope: Floats
    term: Floats
    following: Floats


class Solver(Struct):
    tolerance: float
    max_step: float
    light_step: float  # up to which a lighter method is worth a try
    event_step: float  # the longest step that would not pass over events as close as the last ones
    step: float
    states: Floats
    trial: Floats
    slopes: Floats  # one row a stage
    errors: Floats
    sizes: Floats  # the largest magnitude of each state so far, against which its error is judged
    slope_is_current: bool
    indicators: Floats
    trial_indicators: Floats
    step_end: Floats  # the states there, while `trial` looks for an event inside the step
    span_start: float
    opening_step: float  # what served last time, just after the inputs had jumped
    newton: Newton
    ladder: PhiCache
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
    evaluations: int
    rejections: int


class Leg(Struct):
    duty: float
    on_time: float
    off_time: float
    commanded_on: bool
    settles_at: float
    gate: float  # 1, 0, or 0.5 while both switches are off
    upper: float
    lower: float


class CarrierModulator(Struct):
    frequency: float
    dead_time: float
    double_update: bool
    origin: float
    half_periods: int  # at the next update
    next_update: float
    legs: list[Leg]
    links: list[Link]


class Functions(Struct):
    """Addresses of FMI functions. Where FMI 2 and 3 agree on the arguments, one field serves both."""

    set_time: int
    set_states: int
    get_states: int
    get_derivatives: int
    get_indicators: int
    completed_step: int  # zero if the FMU does not need the call
    enter_event_mode: int  # zero if it has no event mode
    update_discrete_states: int
    leave_event_mode: int
    do_step: int  # zero under Model Exchange
    get_boolean_status: int
    get_real_status: int


class Fmu(Struct):
    monitor: Monitor
    index: int
    instance: int
    functions: Functions
    is_fmi3: bool
    survives_errors: bool  # an error in a trial evaluation leaves it usable
    sums_its_time: bool
    replies: Ints  # scratch words for functions that answer through pointers
    time: float
    period: int  # zero if it advances from every instant to the next
    next_tick: int
    continuous_inputs: list[Transfer]
    discrete_inputs: list[Transfer]
    discrete_values: Ints
    discrete_values_sent: Ints
    outputs: list[Transfer]
    reacts_to_inputs: bool  # its outputs may change as soon as its inputs do
    outputs_are_current: bool
    in_event_mode: bool
    event_is_pending: bool
    terminated: bool
    next_event_time: float
    last_event_time: float
    last_event_gap: float
    events: int
    crowded_events: int
    solver: Solver
    is_modulated: bool
    modulator: CarrierModulator


class Reading(Struct):
    """Read some outputs of an FMU and pass them on."""

    fmu: Fmu
    outputs: list[Transfer]
    watched: list[Cell]
    links: list[Link]


class ControllerTask(Struct):
    index: int
    step: int  # zero for an FMU
    memory: int
    reading: Reading
    sample_time: float
    period: int
    next_tick: int
    samples: int
    delay: int
    queue: Floats  # `delay` rows of one value a link
    watched: list[Cell]
    links: list[Link]


class Recorder(Struct):
    columns: list[Cell]
    table: Ints  # a run of `capacity` words a column, time first
    capacity: int
    rows: int
    period: int
    next_tick: int
    fine_period: int
    next_fine_tick: int
    last_fine_tick: int


class Stage(IntEnum):
    INITIALISING = 0
    SAMPLING = 1
    SAMPLED = 2
    FINISHED = 3


class System(Struct):
    monitor: Monitor
    stage: int
    start_time: float
    tick_numerator: float
    tick_denominator: float
    tick: int
    time: float
    stop_tick: int
    pause_tick: int
    period: int
    next_base_tick: int
    only_recording: bool  # nothing but the finer recording falls on this instant
    signals: list[Signal]
    fmus: list[Fmu]
    initial_readings: list[Reading]
    readings: list[Reading]
    late_readings: list[Reading]  # carry a controller's new output through a plant to the next plant
    controllers: list[ControllerTask]
    recorder: Recorder
