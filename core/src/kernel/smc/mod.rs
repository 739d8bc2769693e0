//! Forward-backward for the SMC′ hidden Markov model, with one lane for each pair of haplotypes.
//!
//! The transition matrix is `A_ij = π_j H_min(i,j) + [i = j] E_i`, so a step costs one prefix and one suffix sum. `A`
//! is reversible, so the backward message `β` takes the same step as the forward prediction over `π`. Multiplications
//! bound the speed, so `π` is folded into the emissions.
//!
//! A bin is one loop over the lanes, whose body is scalar and has every state written out. The compiler vectorises that
//! whole, which it does not do reliably for a loop over states of vectors.

mod emissions;

pub use emissions::Emissions;

use super::lanes::{F32x16, Lanes};
use super::multiversion;

pub const STATES: usize = 20;
pub const LANES: usize = 16;
/// Differences in a bin are capped at this count.
pub const MAX_DIFFERENCES: u8 = 8;

/// A forward or backward message for each lane.
pub type Message = [F32x16; STATES];
/// The message at either end of a contig.
pub const FLAT: Message = [F32x16::splat(1.0); STATES];

/// Which of a [`Tilt`]'s slopes applies between each state and the next.
pub const RUN: [usize; STATES - 1] = [0, 0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4];
pub const RUNS: usize = 5;

/// For each run of states, how much more a bin's log emission rises from each state to the next.
pub type Tilt = [F32x16; RUNS];
pub const LEVEL: Tilt = [ZERO; RUNS];
/// A tilt is held within this.
const STEEPEST: f32 = 1.0;

/// One bin of sixteen pairs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bin {
    pub differences: [u8; LANES],
    pub callable: [u16; LANES],
    /// Indices into [`Tables::transitions`] for the steps from the bin before and to the bin after.
    pub steps: [u8; 2],
}

/// The transition over one genetic distance, by state.
#[derive(Clone, Debug)]
pub struct Transition {
    /// `H`, the weight of a jump whose lower end is the state.
    pub jump: [f32; STATES],
    /// `E / π`, where `E` is the chance of no recombination that matters to the state.
    pub stay: [f32; STATES],
}

/// Posterior expectations for each state and lane. With the derivatives of the model they give the likelihood's.
#[derive(Clone, Debug)]
pub struct Expected {
    /// Less terms that the parameters do not enter.
    pub log_likelihood: [f64; LANES],
    /// Starts in the state, and arrivals from another.
    pub entries: Message,
    pub stays: Message,
    /// Moves whose lower end is the state.
    pub lows: Message,
    pub differences: Message,
    pub bases: Message,
}

/// The model's constants, by state.
#[derive(Clone, Debug)]
pub struct Tables {
    pub transitions: Vec<Transition>,
    pub log_time: [f32; STATES],
    pub emissions: Emissions,
}

const ZERO: F32x16 = F32x16::splat(0.0);

/// Runs the body for each state in turn.
macro_rules! each_state {
    ($k:ident upwards $body:block) => { each_state!(@ $k $body 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19) };
    ($k:ident downwards $body:block) => { each_state!(@ $k $body 19 18 17 16 15 14 13 12 11 10 9 8 7 6 5 4 3 2 1 0) };
    (@ $k:ident $body:block $($state:literal)*) => {{
        const _: [usize; STATES] = [$($state),*];
        $({ let $k: usize = $state; $body })*
    }};
}

/// One lane's number for each state.
type Column = [f32; STATES];

/// Without a vector of its own on the stack, a function spills registers across cache lines.
#[inline(always)]
fn align_stack() {
    std::hint::black_box(&mut std::mem::MaybeUninit::<F32x16>::uninit());
}

/// The floor keeps products of two messages clear of subnormal numbers.
#[inline(always)]
fn floored(value: f32) -> f32 {
    if value > 1e-24 { value } else { 1e-24 }
}

/// `exp(−slope)` to 0.3%, as the eighth power of a series.
#[inline(always)]
fn fall(slope: f32) -> f32 {
    let x = if slope < STEEPEST { slope } else { STEEPEST };
    let x = if x > -STEEPEST { x } else { -STEEPEST };
    let root = 1.0 + x * (x * (1.0 / 128.0) - 0.125);
    let square = root * root;
    (square * square) * (square * square)
}

/// A lane's emissions, times its tilt.
#[inline(always)]
fn tilted(emissions: &Message, tilt: &Tilt, lane: usize) -> Column {
    let mut ratios = [1.0; RUNS];
    for (ratio, slopes) in ratios.iter_mut().zip(tilt) {
        *ratio = fall(slopes.0[lane]);
    }
    let mut column = [0.0; STATES];
    let mut factor = 1.0;
    each_state!(k downwards {
        if let Some(&run) = RUN.get(k) {
            factor *= ratios[run];
        }
        column[k] = factor * emissions[k].0[lane];
    });
    column
}

/// Multiplies a lane by the transition matrix into `out`, divided by its sum over states, which it returns.
#[inline(always)]
fn step(column: &Column, Transition { jump, stay }: &Transition, out: &mut Message, lane: usize) -> f32 {
    // Summed directly: the total minus a prefix cancels badly where H is large.
    let mut above = [0.0; STATES];
    let mut total = -0.0;
    each_state!(k downwards {
        above[k] = total;
        total += column[k];
    });
    let scale = 1.0 / total;
    let mut below = -0.0;
    each_state!(k upwards {
        below += column[k] * jump[k];
        out[k].0[lane] = (column[k] * stay[k] + (below + above[k] * jump[k])) * scale;
    });
    total
}

/// Carries the backward message from the last of `bins` to the bin before the first. With `kept` not empty, the message at
/// each bin is stored there. `tilts` has one for each bin, or none.
pub fn backward(tables: &Tables, bins: &[Bin], tilts: &[Tilt], message: &mut Message, kept: &mut [Message]) {
    let mut emissions = [ZERO; STATES];
    let mut unkept = [ZERO; STATES];
    for (index, bin) in bins.iter().enumerate().rev() {
        tables.emissions.of(bin, &mut emissions);
        let tilt = tilts.get(index).unwrap_or(&LEVEL);
        backward_bin(tables, bin, &emissions, tilt, message, kept.get_mut(index).unwrap_or(&mut unkept));
    }
}

multiversion! {
    #[inline(never)]
    fn backward_bin(tables: &Tables, bin: &Bin, emissions: &Message, tilt: &Tilt, message: &mut Message, kept: &mut Message) {
        align_stack();
        let transition = &tables.transitions[usize::from(bin.steps[0])];
        for lane in 0..LANES {
            let mut column = tilted(emissions, tilt, lane);
            each_state!(k downwards {
                kept[k].0[lane] = message[k].0[lane];
                column[k] = floored(column[k] * message[k].0[lane]);
            });
            step(&column, transition, message, lane);
        }
    }
}

/// Carries the forward prediction across `bins`, and writes each bin's posterior mean of ln TMRCA.
pub fn forward(
    tables: &Tables,
    bins: &[Bin],
    tilts: &[Tilt],
    message: &mut Message,
    backward: &[Message],
    log_times: &mut [F32x16],
) {
    let mut emissions = [ZERO; STATES];
    for (index, ((bin, backward), log_time)) in bins.iter().zip(backward).zip(log_times).enumerate() {
        tables.emissions.of(bin, &mut emissions);
        *log_time = forward_bin(tables, bin, &emissions, tilts.get(index).unwrap_or(&LEVEL), backward, message);
    }
}

multiversion! {
    #[inline(never)]
    fn forward_bin(tables: &Tables, bin: &Bin, emissions: &Message, tilt: &Tilt, backward: &Message, message: &mut Message) -> F32x16 {
        align_stack();
        let transition = &tables.transitions[usize::from(bin.steps[1])];
        let mut means = ZERO;
        for lane in 0..LANES {
            let mut column = tilted(emissions, tilt, lane);
            let (mut mass, mut moment) = (-0.0, -0.0);
            each_state!(k downwards {
                column[k] = floored(column[k] * message[k].0[lane]);
                let posterior = column[k] * backward[k].0[lane];
                mass += posterior;
                moment += posterior * tables.log_time[k];
            });
            means.0[lane] = moment / mass;
            step(&column, transition, message, lane);
        }
        means
    }
}

/// The expectations over a stretch of `bins` with no tilts, whose steps all take transition 0. The sums are in single
/// precision, which suits a few thousand bins.
pub fn expect(tables: &Tables, bins: &[Bin], backward: &[Message]) -> Expected {
    let none = [ZERO; STATES];
    let mut sums = Expected {
        log_likelihood: [0.0; LANES],
        entries: none,
        stays: none,
        lows: none,
        differences: none,
        bases: none,
    };
    let mut message = FLAT;
    let mut emissions = none;
    let mut pass = Pass { predicted: none, ahead: none, emitted: none, mass: ZERO, total: ZERO };
    let mut previous = none;
    let last_log_time = f64::from(tables.log_time[STATES - 1]);
    // The product of eight normalisers stays in range, and takes one logarithm.
    for (bins, backward) in bins.chunks(8).zip(backward.chunks(8)) {
        let mut likelihoods = [1.0; LANES];
        for (bin, backward) in bins.iter().zip(backward) {
            tables.emissions.of(bin, &mut emissions);
            pass_bin(&tables.transitions[0], &emissions, backward, &mut message, &mut pass);
            add_expectations(&tables.transitions[0], bin, &pass, &mut previous, &mut sums);
            likelihoods.iter_mut().zip(pass.total.0).for_each(|(likelihood, total)| *likelihood *= f64::from(total));
        }
        for (lane, sum) in sums.log_likelihood.iter_mut().enumerate() {
            // The emissions left out τ_last to the power of the differences.
            let differences: u8 = bins.iter().map(|bin| bin.differences[lane]).sum();
            *sum += likelihoods[lane].ln() + f64::from(differences) * last_log_time;
        }
    }
    sums
}

/// What the forward pass sees at a bin.
struct Pass {
    /// The forward message before the bin's emissions.
    predicted: Message,
    /// The backward and the forward message, each times the emissions.
    ahead: Message,
    emitted: Message,
    /// The sums over states of `predicted × ahead`, and of `emitted`.
    mass: F32x16,
    total: F32x16,
}

multiversion! {
    #[inline(never)]
    fn pass_bin(transition: &Transition, emissions: &Message, backward: &Message, message: &mut Message, pass: &mut Pass) {
        align_stack();
        let mut mass = ZERO;
        for k in 0..STATES {
            pass.predicted[k] = message[k];
            pass.ahead[k] = (emissions[k] * backward[k]).map(floored);
            mass = mass + message[k] * pass.ahead[k];
        }
        pass.mass = mass;
        for lane in 0..LANES {
            let mut column = [0.0; STATES];
            each_state!(k downwards {
                column[k] = floored(emissions[k].0[lane] * message[k].0[lane]);
                pass.emitted[k].0[lane] = column[k];
            });
            pass.total.0[lane] = step(&column, transition, message, lane);
        }
    }
}

multiversion! {
    /// `previous` is the forward message at the bin before, with a sum of 1, and becomes that at this bin.
    fn add_expectations(transition: &Transition, bin: &Bin, pass: &Pass, previous: &mut Message, sums: &mut Expected) {
        let Transition { jump, stay } = transition;
        let [per_mass, per_total] = [F32x16::splat(1.0) / pass.mass, F32x16::splat(1.0) / pass.total];
        let (differences, bases) = (Lanes(bin.differences.map(f32::from)), Lanes(bin.callable.map(f32::from)));
        let [mut ahead_above, mut previous_above] = [ZERO; 2];
        for k in (0..STATES).rev() {
            let ahead = pass.ahead[k] * per_mass;
            let posterior = pass.predicted[k] * ahead;
            let stayed = previous[k] * ahead * (jump[k] + stay[k]);
            sums.entries[k] = sums.entries[k] + (posterior - stayed);
            sums.stays[k] = sums.stays[k] + stayed;
            sums.lows[k] = sums.lows[k] + (previous[k] * ahead_above + ahead * previous_above) * jump[k];
            sums.differences[k] = sums.differences[k] + posterior * differences;
            sums.bases[k] = sums.bases[k] + posterior * bases;
            (ahead_above, previous_above) = (ahead_above + ahead, previous_above + previous[k]);
            previous[k] = pass.emitted[k] * per_total;
        }
    }
}
