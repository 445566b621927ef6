//! One chain of a fit. Each report goes to the process's board at once, where a kill cannot erase it.

use std::sync::{Arc, Mutex};

use ppamltracer_core::store::{Board, Slot, usage_of};
use ppamltracer_core::{Result, as_guest, monotonic_ns};
use ppamltracer_format::board::Record;
use ppamltracer_format::delay::Usage;
use ppamltracer_format::evidence::trajectory_steps;
use ppamltracer_format::fit::FitNews;

use crate::load::LoadWatch;
use crate::lock::patiently;
use crate::tally::{Advance, Plan, Tally};

/// How often we look at what a chain's own process has used, and at the writer's peak memory.
const USAGE_PERIOD_NS: u64 = 100_000_000;

/// A chain, from [`Fit::add_chain`](crate::Fit::add_chain). Any thread may report on it, and so may a forked child.
#[derive(Clone)]
pub struct Chain(Option<Arc<Mutex<Running>>>);

struct Running {
    board: Arc<Board>,
    fit: u32,
    index: u32,
    /// `None` if the board was full, or the fit has ended.
    slot: Option<Slot>,
    /// It has given up its slot at the fit's end, and wants another if it goes on.
    has_ended: bool,
    tally: Tally,
    /// When its clock was last read, on the monotonic clock.
    ticked_ns: Option<u64>,
    /// The time from its reports to its starts after them.
    paused_ns: u64,
    usage_due_ns: u64,
    peak_due_ns: u64,
    /// Its fit's.
    load: Arc<Mutex<LoadWatch>>,
    load_due_ns: u64,
}

/// What a chain's reports add to the evidence.
#[derive(Default)]
pub(crate) struct History {
    /// Their ranks, in order.
    pub divergent_draws: Vec<usize>,
    pub trajectory_steps: Option<f64>,
    pub has_paused: bool,
}

impl Chain {
    /// One that records nothing.
    pub(crate) const DISABLED: Self = Self(None);

    pub(crate) fn new(board: &Arc<Board>, fit: u32, index: u32, plan: Plan, load: Arc<Mutex<LoadWatch>>) -> Self {
        let mut running = Running {
            board: board.clone(),
            fit,
            index,
            slot: board.take_slot(),
            has_ended: false,
            tally: Tally::default(),
            ticked_ns: None,
            paused_ns: 0,
            usage_due_ns: 0,
            peak_due_ns: 0,
            load,
            load_due_ns: 0,
        };
        running.tally.plan(plan);
        running.publish();
        Self(Some(Arc::new(Mutex::new(running))))
    }

    fn change(&self, change: impl FnOnce(&mut Running)) -> Result<()> {
        if let Some(running) = &self.0 {
            let mut running = patiently(running)?;
            running.catch_up();
            change(&mut running);
            running.publish();
        }
        Ok(())
    }

    /// Starts its clock, or starts that again after a pause. Until then it is waiting for its turn.
    pub fn start(&self) -> Result<()> {
        self.change(|running| {
            running.paused_ns += running.tick();
            running.read_own_peak_if_due(true);
        })
    }

    /// Reports more iterations, or with none, says more of the earlier ones. If the chain was not started, the first report
    /// takes no time.
    pub fn advance(&self, advance: Advance) -> Result<()> {
        self.change(|running| {
            let wall_ns = if advance.iterations > 0 { running.tick() } else { 0 };
            let was_warming_up = running.tally.state.is_warming_up();
            running.tally.advance(advance, wall_ns);
            running.read_own_peak_if_due(was_warming_up);
            running.read_usage_if_due();
            running.read_load_if_due();
        })
    }

    /// Changes how many iterations it is to make in all.
    pub fn plan(&self, plan: Plan) -> Result<()> {
        self.change(|running| running.tally.plan(plan))
    }

    /// Gives the Hamiltonian of each draw after warm-up, where the reports have not.
    pub fn add_energies(&self, energies: &[f64]) -> Result<()> {
        self.change(|running| energies.iter().for_each(|&energy| running.tally.add_energy(energy)))
    }

    /// Gives the ranks of the divergent ones among the draws that are kept, where the reports have not been of single draws.
    pub fn mark_divergent(&self, draws: &[usize]) -> Result<()> {
        self.change(|running| running.tally.set_divergent_draws(draws))
    }

    pub(crate) fn history(&self) -> Result<History> {
        let Some(running) = &self.0 else { return Ok(History::default()) };
        let mut running = patiently(running)?;
        running.catch_up();
        let Tally { state, divergent_draws, .. } = &running.tally;
        Ok(History {
            divergent_draws: divergent_draws.clone(),
            trajectory_steps: trajectory_steps(state.gradients_per_draw, state.step_size),
            has_paused: running.paused_ns > state.sampler_ns.unwrap_or(0) / 4,
        })
    }

    /// Says that another process on this host runs it. That process then has a row in the summary.
    pub fn runs_in(&self, pid: u32) -> Result<()> {
        self.change(|running| running.tally.state.pid = (pid != running.board.owner()).then_some(pid.into()))
    }

    /// For a sampler that has run without saying how many iterations it made.
    pub fn forget_iterations(&self) -> Result<()> {
        self.change(|running| {
            let state = &mut running.tally.state;
            (state.iterations, state.planned_iterations, state.recent_iteration_ns) = (None, None, None);
        })
    }

    /// For a chain that runs elsewhere. The moment counts from 1970.
    pub(crate) fn advance_at(&self, advance: Advance, at_ns: u64) -> Result<()> {
        self.change(|running| {
            running.tick();
            running.tally.state.reported_ns = Some(at_ns);
            running.tally.advance(advance, 0);
            if running.tally.state.pid.is_some() {
                running.read_usage_if_due();
                running.read_load_if_due();
            }
        })
    }

    /// Puts the sampler's own times in place of ours, and the moment of its end in place of the last report's.
    pub(crate) fn set_times(
        &self,
        warm_up_ns: u64,
        sampling_ns: u64,
        counts_warm_up: bool,
        ended_ns: u64,
    ) -> Result<()> {
        self.change(|running| {
            running.tally.set_times(warm_up_ns, sampling_ns, counts_warm_up);
            running.tally.state.reported_ns = Some(ended_ns);
        })
    }

    /// For a chain whose counts are known only for some of its draws.
    pub(crate) fn set_gradients_per_draw(&self, mean: f64) -> Result<()> {
        self.change(|running| running.tally.state.gradients_per_draw = Some(mean))
    }

    /// For a chain that nobody has timed.
    pub(crate) fn forget_times(&self) -> Result<()> {
        self.change(|running| {
            let state = &mut running.tally.state;
            for time in [&mut state.sampler_ns, &mut state.warm_up_ns, &mut state.sampling_ns, &mut state.gradient_ns] {
                *time = None;
            }
        })
    }

    /// Its state for the journal.
    pub(crate) fn news(&self) -> Result<Option<FitNews>> {
        let Some(running) = &self.0 else { return Ok(None) };
        let mut running = patiently(running)?;
        running.catch_up();
        Ok(Some(FitNews::Progress { chain: running.index, state: Box::new(running.tally.state) }))
    }

    /// Leaves its last state in the slot for good, from which the tracer's close or a recovery takes it.
    pub(crate) fn stay_on_board(&self) {
        if let Some(Ok(mut running)) = self.0.as_deref().map(patiently) {
            running.slot.iter_mut().for_each(Slot::keep);
        }
    }

    /// For when the journal has its state.
    pub(crate) fn leave_board(&self) -> Result<()> {
        if let Some(running) = &self.0 {
            let mut running = patiently(running)?;
            running.slot = None;
            running.has_ended = true;
        }
        Ok(())
    }
}

impl Running {
    /// What another process of this family has reported is only in the slot.
    fn catch_up(&mut self) {
        let published = self.slot.as_ref().and_then(Slot::latest);
        if let Some(record) = published.filter(|record| record.state.version > self.tally.state.version) {
            self.tally.state = record.state;
        }
    }

    /// Returns the time since the tick before.
    fn tick(&mut self) -> u64 {
        let now_ns = monotonic_ns();
        self.tally.state.reported_ns = Some(self.board.on_epoch(now_ns));
        now_ns.saturating_sub(self.ticked_ns.replace(now_ns).unwrap_or(now_ns))
    }

    fn read_usage_if_due(&mut self) {
        let (state, now_ns) = (&mut self.tally.state, self.ticked_ns.unwrap_or(0));
        let Some(pid) = state.pid else { return };
        // By its last report the process may be gone, so the report before that is due as well.
        let left = state.planned_iterations.zip(state.iterations).map(|(all, done)| all.saturating_sub(done));
        if now_ns < self.usage_due_ns && left.is_none_or(|left| left > 1) {
            return;
        }
        self.usage_due_ns = now_ns + USAGE_PERIOD_NS;
        if let Ok(Some(usage)) = as_guest(|| Ok(usage_of(pid as u32))) {
            state.cpu_ns = Some(usage.cpu_ns);
            state.peak_bytes = usage.peak_bytes.or(state.peak_bytes);
        }
    }

    /// Most samplers' iterations are recorded after the fact, so no open call would get the memory that they take.
    fn read_own_peak_if_due(&mut self, was_warming_up: bool) {
        let (state, now_ns) = (&mut self.tally.state, self.ticked_ns.unwrap_or(0));
        let has_warmed_up = was_warming_up && !state.is_warming_up() && state.iterations > Some(0);
        if now_ns < self.peak_due_ns && !has_warmed_up && !state.is_complete() {
            return;
        }
        self.peak_due_ns = now_ns + USAGE_PERIOD_NS;
        let Ok(Some(Usage { peak_bytes, .. })) = as_guest(|| Ok(usage_of(self.board.owner()))) else { return };
        state.first_own_peak = state.first_own_peak.or(peak_bytes);
        state.last_own_peak = peak_bytes;
        if has_warmed_up || state.is_warming_up() {
            state.warm_own_peak = peak_bytes;
        }
    }

    fn read_load_if_due(&mut self) {
        let Some(now_ns) = self.ticked_ns.filter(|&now_ns| now_ns >= self.load_due_ns) else { return };
        let pid = self.tally.state.pid.map_or_else(std::process::id, |pid| pid as u32);
        // If another chain is reading, this one need not.
        if let Ok(mut load) = self.load.try_lock() {
            self.load_due_ns = as_guest(|| Ok(load.look(pid, now_ns))).unwrap_or(u64::MAX);
        }
    }

    fn publish(&mut self) {
        if std::mem::take(&mut self.has_ended) {
            self.slot = self.board.take_slot();
        }
        self.tally.state.version += 1;
        if let Some(slot) = &self.slot {
            slot.publish(Record { fit: self.fit, chain: self.index, state: self.tally.state });
        }
    }
}
