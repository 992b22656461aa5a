"""The structures that the compiled loop works on. Python fills them in; `loop.run` takes a `System`.

A `System` is also the state of a run: all that changes outside the FMUs can be reached from it.
"""

from enum import IntEnum

import numpy as np

from fmuloop._support.native.structs import Floats, Ints, Stateless, Struct
from fmuloop.simulation.master.solver_layout import Newton, Solver

NEVER = 2**62
EVERY_PLANT = -1  # in place of a tick: between instants, all plants of a schedule are due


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
    UNSOLVED_LOOP = 9
    COUPLING_ERROR = 10
    UNSTABLE_COUPLING = 11
    ACCUMULATING_EVENTS = 12


class Pulse(IntEnum):
    """The cells of `Monitor.pulse`, which a supervising process may watch."""

    COMPONENT = 0
    TICK = 1
    STOP = 2  # set from outside, to make the loop hand back


class Monitor(Struct):
    pulse: Stateless[Ints]
    fault: int
    fault_detail: int  # the address of a value, the index of a state or a loop, or an FMI status
    fault_time: float
    terminated: bool
    discrete_changes: int  # events and new discrete inputs, in all FMUs
    work_left: int  # in instants and evaluations; at zero the loop hands back to Python
    poll: int  # a callback, for a full `MetricBuffer`, and for Ctrl-C within a very long sample
    poll_words: Stateless[Ints]


class Cell(Struct):
    address: int
    number: int


class Link(Struct):
    source: Stateless[Cell]
    target: Stateless[Cell]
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
    times: Stateless[Floats]
    values: Stateless[Floats]
    amplitude: float  # of a table, the range of its values
    start: float
    stop: float
    frequency: float  # of a chirp at its start, or of new noise values
    sweep_rate: float  # in Hz/s, or in 1/s where the sweep is logarithmic
    logarithmic: bool
    phase: float
    seed: int
    # Between two edges a term is smooth. These describe the piece that was selected last.
    cursor: int
    next_edge: float
    varies: bool
    level: float  # its value, unless it varies


class Signal(Struct):
    value: float
    constant: float
    held_terms: list[Term]
    held_value: float  # the constant and the held terms, as of the last sample
    continuous_terms: list[Term]
    is_overridden: bool  # the user has written `constant`, and the terms no longer count
    links: Stateless[list[Link]]
    continuous_links: Stateless[list[Link]]  # those of `links` that follow it between samples


class Forcing(Struct):
    """A signal as it acts on one subsystem between instants."""

    signal: Signal
    terms: list[Term]  # copies of its continuous terms, since each subsystem passes through time by itself
    is_latched: bool  # it drives only duties, which a modulator reads at the start of a span
    links: Stateless[list[Link]]


class Transfer(Struct):
    """One call of an FMI getter or setter."""

    function: int
    references: Stateless[Ints]  # packed as 32-bit integers
    reference_count: int
    values: Ints
    value_count: int


class Leg(Struct):
    duty: float
    idle_duty: float
    takes_states: bool  # its controller has given only 0 and 1 so far, which then act at once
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
    links: Stateless[list[Link]]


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
    set_reals: int  # these two only for `Fmu.updates_on_get`
    get_reals: int
    delayed_values: int  # an array, in FMUs that fmuloop has built


class Delay(Struct):
    """What a plant's `delay` stored at the last steps."""

    offset: int  # of its value among `Functions.delayed_values`; its delay time follows
    last_time: float
    last_value: float
    last_slope: float
    last_step: float
    peak: float
    limit: float


class Fmu(Struct):
    monitor: Monitor
    index: int
    instance: int
    functions: Stateless[Functions]
    is_fmi3: bool
    survives_errors: bool  # an error in a trial evaluation leaves it usable
    sums_its_time: bool
    takes_any_step: bool
    jumps_need_event: bool  # a continuous input may jump only in event mode
    announces_time_once: bool
    updates_on_get: bool  # its indicators see current values only after a getter has been called
    may_go_back: bool  # a state of it has been saved
    replies: Ints  # scratch words for functions that answer through pointers
    period: int  # zero if it advances from every instant to the next
    next_tick: int
    continuous_inputs: list[Transfer]
    continuous_values: Ints
    continuous_values_sent: Ints
    idle_inputs: list[Transfer]  # continuous, but not connected
    sends_idle_inputs: bool  # since the user wrote to one
    discrete_inputs: list[Transfer]
    discrete_values: Ints
    discrete_values_sent: Ints
    other_inputs: Ints  # discrete and not connected, so only Python sends them
    outputs: list[Transfer]
    reacts_to_inputs: bool  # its outputs may change as soon as its inputs do
    outputs_are_current: bool
    in_event_mode: bool
    event_is_pending: bool
    terminated: bool
    next_event_time: float
    event_time: float  # of the last event, by its own clock
    events: int
    delays: list[Delay]
    solver: Solver  # of its subsystem. The next arrays are its parts of the subsystem's
    first_state: int
    states: Stateless[Floats]
    indicators: Stateless[Floats]
    trial_indicators: Stateless[Floats]


class Reading(Struct):
    """Read some outputs of an FMU and pass them on."""

    fmu: Fmu
    outputs: list[Transfer]
    is_recorded: bool  # these are `fmu.outputs`, which the last step may have read already
    sends_inputs: bool  # at a trial point, its inputs must be sent first
    watched: Stateless[list[Cell]]
    links: Stateless[list[Link]]


class LoopUnknown(Struct):
    """An output in an algebraic loop. Every schedule that solves for it starts from the last solution."""

    fmu: Fmu
    value: float
    size: float  # its largest magnitude so far
    nominal: float


class AlgebraicLoop(Struct):
    index: int
    readings: list[Reading]
    unknowns: list[LoopUnknown]
    cells: Stateless[list[Cell]]  # where the readings put each unknown
    tolerance: float
    newton: Newton
    guess: Floats
    residual: Floats
    trial: Floats
    trial_residual: Floats


class ScheduleStep(Struct):
    is_loop: bool
    reading: Reading
    loop: AlgebraicLoop


class Schedule(Struct):
    """An order in which outputs are read and passed on, so that each is final when it is used."""

    steps: list[ScheduleStep]
    followers: list[Fmu]  # plants that get their inputs after the last step
    repeats: bool  # an event in one plant may change what another has been given


class MetricBuffer(Struct):
    columns: Stateless[list[Cell]]
    table: Stateless[Floats]  # `capacity` values for each column, time first
    capacity: int
    rows: int


class ProbeWindow(Struct):
    start: float
    stop: float
    interval: float  # of its grid; zero if it has none
    points_per_event: int  # for a grid that follows the plant's events instead


class Probe(Struct):
    """Takes rows for the metrics between samples: at jumps, at events and on a grid."""

    buffer: Stateless[MetricBuffer]
    readings: Stateless[list[Reading]]
    windows: Stateless[list[ProbeWindow]]
    origin: float  # of the grids
    shortest_period: float
    next_point: float  # of a grid
    next_sample: float  # infinite while the next instant is only one of the recording
    last_event: float
    event_gaps: Floats  # the times between the last few events, newest first
    jumps: bool  # a row is due once the present jump has acted
    last_time: float
    last_values: Floats


class Subsystem(Struct):
    """Model Exchange FMUs that are integrated as one system of equations; or one co-simulation FMU."""

    monitor: Monitor
    solver: Solver
    fmus: list[Fmu]
    first: Fmu
    is_coupled: bool  # by connections between its members
    is_direct: bool  # one FMU whose inputs hold still, so that an evaluation is only calls to it
    point: Floats  # the states of the present evaluation
    state_links: Stateless[list[Link]]  # from `point`, for outputs that are states
    trial_schedule: Schedule  # the continuous connections
    event_schedule: Schedule  # all connections
    failed_loop: int  # the index of a loop that the last evaluation could not solve, or -1
    forcings: list[Forcing]
    next_edge: float
    signals_vary: bool  # within the present span
    is_forced: bool  # and one of those acts on the equations
    modulators: list[CarrierModulator]
    carrier_frequency: float  # the highest of theirs
    is_in_cluster: bool
    has_probe: bool
    probe: Probe


class Channel(Struct):
    """A plant's input that is held between exchanges, and what has been seen of it."""

    cell: Stateless[Cell]
    pace: Fmu  # for a sampled connection: the slower of its two plants
    must_be_accurate: bool
    is_in_feedback: bool
    value: float
    peak: float
    has_value: bool
    slope: float
    earlier_slope: float
    exchanges: int  # in the present window
    variation: float  # the sum of its changes in that window, as shares of the peak
    direction: float  # the last change that was not zero
    # Since the peak last passed `decade_peak`:
    decade_peak: float
    decade_exchanges: int
    decade_gain: float  # what holding can have added to the logarithm of its amplitude, times two
    has_reversed: bool
    last_decade_exchanges: int
    unstable_decades: int


class Cluster(Struct):
    """Subsystems that exchange values as often as the coupling error demands."""

    subsystems: list[Subsystem]
    schedule: Schedule
    channels: list[Channel]
    outer_inputs: list[Channel]  # from controllers, signals and modulators
    tolerance: float
    step: float
    last_step: float
    min_step: float
    max_step: float
    exchanges: int


class ControllerTask(Struct):
    index: int
    step: int  # zero for an FMU
    memory: Ints
    reading: Reading
    sample_time: float
    period: int
    next_tick: int
    samples: int
    delay: int
    queue: Floats  # `delay` rows of one value per link
    watched: Stateless[list[Cell]]
    links: Stateless[list[Link]]


class Recorder(Struct):
    columns: Stateless[list[Cell]]
    table: Stateless[Ints]  # `capacity` words for each column, time first
    capacity: int
    rows: int
    period: int
    next_tick: int
    fine_period: int
    next_fine_tick: int
    last_fine_tick: int


class Stage(IntEnum):
    INITIALISING = 0
    SOLVING_INITIAL_LOOPS = 1
    SAMPLING = 2
    SAMPLED = 3
    FINISHED = 4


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
    subsystems: list[Subsystem]
    clusters: list[Cluster]
    sampled_channels: list[Channel]
    initial_schedule: Schedule
    initial_loops: Schedule  # for initial values that depend on each other
    schedule: Schedule
    late_schedule: Schedule  # carries a controller's new output through a plant to the next plant
    controllers: list[ControllerTask]
    recorder: Recorder
    metric_samples: Stateless[MetricBuffer]
    first_metric_time: float
    last_metric_time: float
