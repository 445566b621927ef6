//! Hamiltonian Monte Carlo for Bayesian logistic regression: four chains, each on a thread.

use std::{array, thread};

use fastrand::Rng;
use ppamltracer_core::{Key, Phase, Result, Tracer};

type Vector = [f64; 4];

const TRUTH: Vector = [-0.5, 1.2, -0.8, 0.3];
const CHAINS: u64 = 4;
const WARM_UP: u32 = 300;
const DRAWS: u32 = 1000;
const OBSERVATIONS: usize = 1000;
const MAX_STEPS: i64 = 8;
const PRIOR_VARIANCE: f64 = 25.0;
const TARGET_ACCEPTANCE: f64 = 0.8;

fn dot(a: Vector, b: Vector) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn moved(start: Vector, distance: f64, direction: Vector) -> Vector {
    array::from_fn(|k| start[k] + distance * direction[k])
}

fn logistic(eta: f64) -> f64 {
    (1.0 + (eta / 2.0).tanh()) / 2.0
}

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

#[derive(Clone, Copy)]
struct Point {
    beta: Vector,
    log_density: f64,
    gradient: Vector,
}

struct Model {
    data: Vec<(Vector, f64)>,
    log_density: Phase,
    proposal: Phase,
    steps: Key,
}

impl Model {
    fn simulate(tracer: &Tracer) -> Result<Self> {
        let mut rng = Rng::with_seed(0);
        let observe = |_| {
            let x = array::from_fn(|k| if k == 0 { 1.0 } else { normal(&mut rng) });
            (x, f64::from(rng.f64() < logistic(dot(x, TRUTH))))
        };
        Ok(Self {
            data: (0..OBSERVATIONS).map(observe).collect(),
            log_density: tracer.phase("log-density")?,
            proposal: tracer.phase("proposal")?,
            steps: tracer.key("steps")?,
        })
    }

    fn evaluate(&self, beta: Vector) -> Result<Point> {
        let _running = self.log_density.scope()?;
        let (mut log_density, mut gradient) =
            (-dot(beta, beta) / (2.0 * PRIOR_VARIANCE), beta.map(|b| -b / PRIOR_VARIANCE));
        for &(x, y) in &self.data {
            let eta = dot(x, beta);
            log_density += y * eta - eta.max(0.0) - (-eta.abs()).exp().ln_1p();
            gradient = moved(gradient, y - logistic(eta), x);
        }
        Ok(Point { beta, log_density, gradient })
    }

    /// Returns the probability with which the proposal was accepted.
    fn transition(&self, current: &mut Point, step_size: f64, rng: &mut Rng) -> Result<f64> {
        let (steps, mut point, mut momentum) = (rng.i64(1..=MAX_STEPS), *current, TRUTH.map(|_| normal(rng)));
        let energy = dot(momentum, momentum) / 2.0 - point.log_density;
        let running = self.proposal.scope_with(&[self.steps.int(steps)])?;
        for _ in 0..steps {
            momentum = moved(momentum, step_size / 2.0, point.gradient);
            point = self.evaluate(moved(point.beta, step_size, momentum))?;
            momentum = moved(momentum, step_size / 2.0, point.gradient);
        }
        drop(running);
        let acceptance = (energy - dot(momentum, momentum) / 2.0 + point.log_density).min(0.0).exp();
        if rng.f64() < acceptance {
            *current = point;
        }
        Ok(acceptance)
    }
}

fn run_chain(tracer: &Tracer, model: &Model, chain: u64) -> Result<Vector> {
    tracer.name_lane(format!("chain {chain}"))?;
    let (mut rng, mut step_size, step_sizes) = (Rng::with_seed(chain), 0.02, tracer.counter("step size")?);
    let warm_up = tracer.phase("warm-up")?.scope()?;
    let mut point = model.evaluate([0.0; 4])?;
    for iteration in 1..=WARM_UP {
        let acceptance = model.transition(&mut point, step_size, &mut rng)?;
        step_size *= ((acceptance - TARGET_ACCEPTANCE) / f64::from(iteration).sqrt()).exp();
        step_sizes.sample(step_size)?;
    }
    drop(warm_up);
    let _sampling = tracer.phase("sampling")?.scope()?;
    (0..DRAWS).try_fold([0.0; 4], |means, _| {
        model.transition(&mut point, step_size, &mut rng)?;
        Ok(moved(means, 1.0 / f64::from(DRAWS), point.beta))
    })
}

fn main() -> Result<()> {
    let tracer = Tracer::from_env()?;
    let (model, shared) = (&Model::simulate(&tracer)?, &tracer);
    let chains: Result<Vec<Vector>> = thread::scope(|scope| {
        let threads: Vec<_> = (1..=CHAINS).map(|chain| scope.spawn(move || run_chain(shared, model, chain))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a chain has panicked")).collect()
    });
    let means = chains?.into_iter().fold([0.0; 4], |sum, means| moved(sum, 1.0 / CHAINS as f64, means));
    println!("Posterior means from {CHAINS} chains of {DRAWS} draws:");
    (0..4).for_each(|k| println!("  beta[{k}] = {:6.3}  (simulated with {:4.1})", means[k], TRUTH[k]));
    println!();
    tracer.close()
}
