//! Turns the rows of a chain's file into the chain's reports.

use ppamltracer_core::Result;

use super::file::{StanFile, Statistics};
use super::settings::Settings;
use crate::chain::Chain;
use crate::tally::{Advance, Plan};

/// A picture marks no more than so many.
const MAX_DIVERGENT: usize = 10_000;

pub struct Progress {
    chain: Chain,
    /// What has been read and not yet reported, and the iterations that have been reported.
    pending: Advance,
    reported: u64,
    /// The moment up to which the chain's time has been reported, if it is being watched.
    clock_ns: Option<u64>,
    /// The ranks of the divergent draws.
    pub divergent: Vec<usize>,
    /// The gradients of the draws that thinning has left, and how many those are.
    thinned: (f64, f64),
    first_density: Option<f64>,
    pub has_moved: bool,
}

impl Progress {
    /// `began_ns` is for a chain that is being watched.
    pub fn new(chain: Chain, settings: &Settings, began_ns: Option<u64>) -> Result<Self> {
        chain.plan(Plan { warm_up: settings.warm_up(), draws: Some(settings.draws()) })?;
        Ok(Self {
            chain,
            pending: Advance::default(),
            reported: 0,
            clock_ns: began_ns,
            divergent: Vec::new(),
            thinned: (0.0, 0.0),
            first_density: None,
            has_moved: false,
        })
    }

    /// Reports what is new in the file, as of this moment.
    pub fn catch_up(&mut self, file: &mut StanFile, now_ns: u64) -> Result<()> {
        file.check_unchanged()?;
        let mut energies = Vec::new();
        while let Some((row, statistics)) = file.next_row()? {
            if row == file.settings.warm_up_rows() {
                self.skip_to(file.settings.warm_up());
                self.report(now_ns)?;
            }
            energies.extend(self.take_row(&file.settings, row, statistics));
            if energies.len() == 1 << 16 {
                self.chain.add_energies(&std::mem::take(&mut energies))?;
            }
        }
        self.chain.add_energies(&energies)?;
        if file.is_finished() {
            self.skip_to(file.settings.warm_up() + file.settings.draws());
        }
        // A warm-up that is not saved has no rows, so its time is all that shows.
        if self.pending.iterations > 0 || self.reported == 0 {
            self.report(now_ns)?;
        }
        let (gradients, draws) = self.thinned;
        if draws > 0.0 {
            self.chain.set_gradients_per_draw(gradients / draws)?;
        }
        Ok(())
    }

    /// Returns its energy, if that counts.
    fn take_row(&mut self, settings: &Settings, row: u64, statistics: Statistics) -> Option<f64> {
        let [density, gradients, divergent, depth, step_size, energy] = statistics;
        let draw = row.checked_sub(settings.warm_up_rows());
        self.skip_to(settings.iteration_of(row));
        self.pending.step_size = step_size;
        if let Some(draw) = draw {
            if divergent > Some(0.0) && self.divergent.len() < MAX_DIVERGENT {
                self.divergent.push(draw as usize);
            }
            self.first_density = self.first_density.or(density);
            self.has_moved |= density != self.first_density;
        }
        // Thinning drops the counts with the draws.
        if settings.thin() > 1 {
            if let Some(gradients) = draw.and(gradients) {
                self.thinned = (self.thinned.0 + gradients, self.thinned.1 + 1.0);
            }
            return None;
        }
        let add = |sum: &mut Option<u64>, more: Option<f64>| {
            *sum = more.map(|more| sum.unwrap_or(0).saturating_add(more as u64));
        };
        add(&mut self.pending.gradients, gradients);
        add(&mut self.pending.divergences, divergent);
        let is_cut_off = depth.zip(settings.common.max_depth).map(|(depth, most)| f64::from(depth >= most));
        add(&mut self.pending.max_depth_draws, is_cut_off);
        draw.and(energy)
    }

    fn skip_to(&mut self, iteration: u64) {
        self.pending.iterations = self.pending.iterations.max(iteration.saturating_sub(self.reported));
    }

    fn report(&mut self, now_ns: u64) -> Result<()> {
        let before_ns = self.clock_ns.as_mut().map(|clock_ns| std::mem::replace(clock_ns, now_ns));
        let advance = std::mem::take(&mut self.pending);
        self.reported += advance.iterations;
        let duration_ns = before_ns.map_or(0, |before_ns| now_ns.saturating_sub(before_ns));
        self.chain.advance_at(Advance { duration_ns: Some(duration_ns), ..advance }, now_ns)
    }
}
