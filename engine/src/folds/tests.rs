//! Seeded random streams, folded in several ways, against figures that are worked out tick by tick.

use std::collections::BTreeMap;

use fastrand::Rng;
use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::encode::MarkerKey;
use ppamltracer_format::words::{self, Reader};

use super::{Allowance, CallFolder, Finished, Folded, Stored};
use crate::OpenCallFinder;

const PHASES: u32 = 6;
const START: u64 = 1000;

#[derive(Default)]
struct Program {
    /// The words of each drain.
    drains: Vec<Vec<u8>>,
    /// The phase, the start and the end of each call.
    calls: Vec<(u32, u64, u64)>,
    /// The phases that are open on a lane during a tick, outermost first.
    stacks: Vec<(u64, Vec<u32>)>,
    end: u64,
}

/// It has two lanes, recursion, values, calls that cross, and calls that never end.
fn program(seed: u64) -> Program {
    let (mut random, mut program) = (Rng::with_seed(seed), Program::default());
    let (mut tick, mut lane, mut lanes) = (START, 1, [Vec::new(), Vec::<(u32, u64)>::new()]);
    for _ in 0..random.usize(1..12) {
        let mut out = Vec::new();
        words::opening(tick, lane, 0, &mut out);
        for _ in 0..random.usize(..400) {
            let gap = random.u64(..40) >> random.u32(..6);
            for (tick, open) in (tick..tick + gap).flat_map(|tick| lanes.iter().map(move |open| (tick, open))) {
                program.stacks.push((tick, open.iter().map(|call| call.0).collect()));
            }
            tick += gap;
            lane = random.u32(1..=2);
            words::move_on(gap, lane, &mut out);
            let open = &mut lanes[lane as usize - 1];
            if random.usize(..8) >= open.len() {
                if random.u32(..5) == 0 {
                    words::value(9, Datum::Int(random.i64(..3)), &mut out);
                }
                open.push((random.u32(1..=PHASES), tick));
                words::enter(0, open[open.len() - 1].0, &mut out);
                continue;
            }
            let depth = if random.u32(..8) == 0 { random.usize(..open.len()) } else { open.len() - 1 };
            let (phase, start) = open.remove(depth);
            let mut cross = |phase: u32, put: fn(u64, u32, &mut Vec<u8>), is_crossed: bool| {
                if is_crossed {
                    words::value(MarkerKey::Continued as u32, Datum::Int(1), &mut out);
                }
                put(0, phase, &mut out);
            };
            open[depth..].iter().rev().for_each(|call| cross(call.0, words::leave, true));
            cross(phase, words::leave, false);
            open[depth..].iter().for_each(|call| cross(call.0, words::enter, true));
            program.calls.push((phase, start, tick));
        }
        program.drains.push(out);
    }
    program.calls.extend(lanes.iter().flatten().map(|&(phase, start)| (phase, start, tick)));
    Program { end: tick, ..program }
}

impl Program {
    /// Each phase's calls, total and self time from `from` up to `to`.
    fn truth(&self, from: u64, to: u64) -> BTreeMap<u32, [u64; 3]> {
        let mut truth = BTreeMap::<u32, [u64; 3]>::new();
        for &(phase, ..) in self.calls.iter().filter(|&&(_, start, end)| start < to && (start >= from || end > from)) {
            truth.entry(phase).or_default()[0] += 1;
        }
        for (_, stack) in self.stacks.iter().filter(|(tick, _)| (from..to).contains(tick)) {
            for (phase, figures) in &mut truth {
                figures[1] += u64::from(stack.contains(phase));
                figures[2] += u64::from(stack.last() == Some(phase));
            }
        }
        truth
    }

    /// With `is_interrupted`, the folder goes through its file after each drain, as after a kill.
    fn fold(&self, bytes: u64, is_interrupted: bool) -> Finished {
        let mut folder = CallFolder::new(Allowance { bytes, slice_bits: 0 });
        folder.end_whole_part(0);
        for words in &self.drains {
            folder.read_words(&mut Reader::open(words).unwrap().0);
            let file = folder.encode(7, 0);
            if is_interrupted {
                let Some(Stored::Running(resumed, _)) = Stored::decode(&file, 7) else { panic!("it is unreadable") };
                folder = *resumed;
            }
        }
        folder.finish(self.end, false)
    }
}

fn by_phase(folded: &Folded) -> BTreeMap<u32, [u64; 3]> {
    let mut sums = BTreeMap::<u32, [u64; 3]>::new();
    for cell in &folded.figures.cells {
        let (sum, times) = (sums.entry(folded.ids[Kind::Phase as usize][cell.phase]).or_default(), cell.sums.times);
        *sum = [sum[0] + times.calls, sum[1] + times.total, sum[2] + times.own];
    }
    sums
}

#[test]
fn the_figures_are_true_whatever_the_allowance_and_however_often_it_is_resumed() {
    for (seed, bytes) in (0..40).zip([0, 1, 5000, 1 << 20].into_iter().cycle()) {
        let program = program(seed);
        let [straight, resumed] = [false, true].map(|is_interrupted| program.fold(bytes, is_interrupted).folded);
        assert_eq!(by_phase(&straight), program.truth(0, u64::MAX), "seed {seed}");
        assert_eq!(by_phase(&resumed), program.truth(0, u64::MAX), "seed {seed}");
        let nodes = |folded: &Folded| format!("{:?}", folded.figures.tree.as_ref().unwrap().tree.nodes);
        assert_eq!(nodes(&straight), nodes(&resumed), "seed {seed}");
        assert_eq!(format!("{:?}", straight.slices), format!("{:?}", resumed.slices), "seed {seed}");
    }
}

#[test]
fn any_whole_slices_have_the_true_figures_of_their_stretch() {
    for seed in 0..40 {
        let (program, mut random) = (program(seed), Rng::with_seed(seed));
        let Folded { slices, ids, .. } = program.fold(20_000, true).folded;
        let [a, b] = [(); 2].map(|()| slices.index_at(random.u64(START..=program.end)));
        let indexes = a.min(b)..a.max(b) + 1;
        let joined = slices.phases.iter().map(|series| series.joined(indexes.clone()));
        let figures = joined.map(|slice| [slice.started.count + slice.carried_in, slice.total, slice.own]);
        let found =
            BTreeMap::from_iter(ids[Kind::Phase as usize].iter().copied().zip(figures).filter(|it| it.1[0] > 0));
        assert_eq!(found, program.truth(slices.start_of(indexes.start), slices.start_of(indexes.end)), "seed {seed}");
    }
}

#[test]
fn the_kept_calls_nest_and_include_each_phases_longest() {
    for seed in 0..40 {
        let program = program(seed);
        let text = program.fold(3000, true).text(1);
        let (mut open, mut again) = (OpenCallFinder::default(), CallFolder::new(Allowance::default()));
        open.read(&text[..]).and_then(|()| again.read_text(&text[..])).unwrap();
        let Folded { figures, ids, .. } = again.finish(0, false).folded;
        assert!(open.walker.open_calls().is_empty() && figures.unmatched.is_empty(), "seed {seed}");
        assert_eq!(figures.phases.len(), program.truth(0, u64::MAX).len());
        for (phase, kept) in ids[Kind::Phase as usize].iter().zip(&figures.phases) {
            let longest = program.calls.iter().filter(|call| call.0 == *phase).map(|call| call.2 - call.1).max();
            assert_eq!(Some(kept.calls.durations.max), longest, "seed {seed}");
        }
    }
}

#[test]
fn a_pruned_tree_loses_no_time_and_leaves_the_phases_exact() {
    let program = program(3);
    let mut folder = CallFolder::new(Allowance::default());
    folder.limit_nodes(20);
    program.drains.iter().for_each(|words| folder.read_words(&mut Reader::open(words).unwrap().0));
    let folded = folder.finish(program.end, false).folded;
    let (tree, truth) = (&folded.figures.tree.as_ref().unwrap().tree, program.truth(0, u64::MAX));
    assert!(tree.is_pruned && tree.nodes.len() <= 21 + PHASES as usize && by_phase(&folded) == truth);
    assert_eq!(tree.nodes.iter().map(|node| node.sum.times.own).sum::<u64>(), truth.values().map(|it| it[2]).sum());
}

#[test]
fn a_damaged_file_or_another_traces_is_refused() {
    let file = program(1).fold(5000, false).folded.encode(7);
    assert!(Stored::decode(&file, 7).is_some() && Stored::decode(&file, 8).is_none());
    for at in (0..file.len()).step_by(37) {
        let mut flipped = file.clone();
        flipped[at] ^= 4;
        assert!(Stored::decode(&flipped, 7).is_none() && Stored::decode(&file[..at], 7).is_none());
    }
}
