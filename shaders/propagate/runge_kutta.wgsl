// What follows each of the four nonlinear terms of an RK4IP step, at one frequency of one mode.

struct Health {
    steps_begun: atomic<u32>,
    // The complement of the first step that blew up, counting from 1; zero while none has.
    failure: atomic<u32>,
}

// Between stages 1 and 4 this holds the spectrum in the interaction picture.
@group(0) @binding(0) var<storage, read_write> spectrum: array<complex>;
@group(0) @binding(1) var<storage, read_write> increment: array<complex>;
// Over half a step.
@group(0) @binding(2) var<storage, read> propagators: array<vec4<real>>;
@group(0) @binding(3) var<storage, read_write> health: Health;
// From 1 to 4.
@group(0) @binding(9) var<uniform> stage_number: u32;

// No light has this power, and a run that has passed it is about to overflow.
const BLOWN_UP: real = 1e30;

struct State {
    spectrum: complex,
    increment: complex,
    propagator: vec4<real>,
}

// Apart from `advance`, so that a kernel can start these loads early.
fn load_state(at: u32) -> State {
    return State(spectrum[at], increment[at], propagators[at]);
}

// Takes Δz times the nonlinear term, and returns the spectrum whose term is needed next.
fn advance(at: u32, state: State, term: complex) -> complex {
    if stage_number == 1u {
        if at == 0u {
            atomicAdd(&health.steps_begun, 1u);
        }
        let middle = disperse(state.spectrum, state.propagator);
        let k = times(term, state.propagator.xy);
        spectrum[at] = middle;
        increment[at] = k * (1.0 / 6.0);
        return middle + k * 0.5;
    } else if stage_number == 2u {
        increment[at] = state.increment + term * (1.0 / 3.0);
        return state.spectrum + term * 0.5;
    } else if stage_number == 3u {
        increment[at] = state.increment + term * (1.0 / 3.0);
        return times(state.spectrum + term, state.propagator.xy);
    }
    let end = disperse(state.spectrum + state.increment, state.propagator) + term * (1.0 / 6.0);
    spectrum[at] = end;
    if !(dot(end, end) < BLOWN_UP) {
        atomicMax(&health.failure, ~atomicLoad(&health.steps_begun));
    }
    return end;
}
