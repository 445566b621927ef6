//! The folder's quick path: plain enters and leaves of calls that only add to the sums.

use std::mem;

use super::checkpoint::{Frame, Lane};
use super::sums::{BRIEF_TICKS, Context, Entrance, Sums};
use crate::encode;
use crate::tokens::{Stamp, Window};

/// So little text is taken at a time that no count of brief calls overflows.
const MAX_LEN: usize = u32::MAX as usize;

/// Which calls may be usual, whatever their phase.
pub struct Bounds {
    /// They start in so many ticks from this one.
    pub from: u64,
    pub starts: u64,
    pub short_below: u64,
    /// The last time line, which the next must resemble.
    pub stamp: Stamp,
}

impl Bounds {
    #[inline(always)]
    fn has_start(&self, tick: u64) -> bool {
        tick.wrapping_sub(self.from) < self.starts
    }
}

/// Where the folder stands in its text.
#[derive(Clone, Copy)]
pub struct Cursor<'t> {
    pub rest: &'t [u8],
    pub tick: u64,
    pub context: Context,
}

/// Takes usual records while they come. The text starts at the place `from`, and this returns the length taken.
#[inline(never)]
pub fn take(cursor: &mut Cursor<'_>, from: u64, bounds: &Bounds, sums: &mut Sums, lane: &mut Lane) -> usize {
    let text = &cursor.rest[..cursor.rest.len().min(MAX_LEN)];
    let Cursor { mut tick, mut context, .. } = *cursor;
    // In a whole tree, a site's place says which calls are open around it.
    let brief_below = if sums.is_pruned() { 0 } else { bounds.short_below.min(BRIEF_TICKS as u64) };
    let Sums { sites, site_at, entrances, last_entered: last, counting, phases, open, .. } = sums;
    let (mut rest, delayed) = (text, lane.delays.depth());
    while let Some(window) = rest.first_chunk::<{ size_of::<Window>() }>() {
        let len = if window[0] == b'E' {
            let Some(mut index) = entrances.get(*last).map(|entrance| entrance.next as usize) else { break };
            if !entrances[index].matches(&window.as_chunks().0[0], context) {
                let Some(&found) = site_at.get(&(context, encode::first_line_as_word(window))) else { break };
                (entrances[*last].next, index) = (found, found as usize);
            }
            if entrances[index].brief_below > 0 {
                let mut ahead = Cursor { rest, tick, context };
                if take_briefs(&mut ahead, bounds, entrances, last, lane) {
                    (rest, tick) = (ahead.rest, ahead.tick);
                    continue;
                }
            }
            let site = &mut sites[index];
            (*last, context, site.calls) = (index, site.inner, site.calls + 1);
            open[site.cell as usize] += 1;
            lane.frames.push(Frame {
                phase: site.phase,
                start: tick,
                entered_at: from + (text.len() - rest.len()) as u64,
                own_before: lane.own,
                pieces_before: lane.pieces,
                call: None,
                site: index as u32,
            });
            site.line_len as usize % 8
        } else if window[0] == b'L' {
            let Some(frame @ Frame { call: None, .. }) = lane.frames.last() else { break };
            let (index, duration) = (frame.site as usize, tick.wrapping_sub(frame.start));
            let site = &mut sites[index];
            let (phase, len) = (&mut phases[site.sums as usize], site.line_len as usize % 8);
            let is_usual = bounds.has_start(frame.start) && duration < bounds.short_below.min(phase.usual_below);
            if !is_usual || lane.frames.len() <= delayed || window[len.wrapping_sub(1) % 8] != b'\n' {
                break;
            }
            let own = duration.wrapping_sub(lane.own.wrapping_sub(frame.own_before));
            let nested = lane.pieces.wrapping_sub(frame.pieces_before);
            let is_outermost = site.end_piece(duration, own, nested, &mut open[site.cell as usize]);
            phase.add(duration, own, is_outermost);
            if nested == 0 && duration < brief_below && is_outermost && entrances[index].brief_below == 0 {
                entrances[index].brief_below = brief_below.min(phase.usual_below) as u16;
                counting.push(index);
            }
            (context, lane.own, lane.pieces) = (site.outer, lane.own.wrapping_add(own), lane.pieces + 1);
            // It has nothing to drop.
            mem::forget(lane.frames.pop());
            len
        } else {
            let Some(next) = bounds.stamp.next_time(window).filter(|&next| next >= tick) else { break };
            tick = next;
            bounds.stamp.len()
        };
        rest = &rest[len..];
    }
    sums.add_briefs();
    cursor.tick = tick;
    text.len() - rest.len()
}

/// Counts brief calls while they come in the order of the last time. Returns whether there was one.
#[inline(never)]
fn take_briefs(
    cursor: &mut Cursor<'_>,
    bounds: &Bounds,
    entrances: &mut [Entrance],
    last: &mut usize,
    lane: &mut Lane,
) -> bool {
    const WINDOW: usize = size_of::<Window>();
    let Cursor { mut rest, mut tick, context } = *cursor;
    let (mut index, mut next, mut own, mut calls) = (*last, entrances[*last].next as usize, 0, 0);
    // The time and the place of a record, if the line at `at` is that or a time before it.
    let record_from = |text: &[u8; 3 * WINDOW], at: usize, keyword: u8, tick: u64| {
        if text[at] == keyword {
            return Some((tick, at));
        }
        Some((bounds.stamp.next_time(text[at..].first_chunk()?)?, at + bounds.stamp.len()))
    };
    let mut take_one = || {
        let (text, entrance) = (rest.first_chunk()?, entrances.get_mut(next)?);
        let (start, at) = record_from(text, 0, b'E', tick)?;
        if !entrance.matches(text[at..].first_chunk()?, context) || start < tick || !bounds.has_start(start) {
            return None;
        }
        let len = usize::from(entrance.line_len) % 8;
        let (end, at) = record_from(text, at + len, b'L', start)?;
        let duration = end.wrapping_sub(start);
        if duration >= entrance.brief_below.into() || text[at] != b'L' || text[(at + len).saturating_sub(1)] != b'\n' {
            return None;
        }
        entrance.briefs[duration as usize % BRIEF_TICKS] += 1;
        (rest, tick, own, calls) = (&rest[at + len..], end, own + duration, calls + 1);
        (index, next) = (next, entrance.next as usize);
        Some(())
    };
    while take_one().is_some() {}
    (cursor.rest, cursor.tick, *last) = (rest, tick, index);
    (lane.own, lane.pieces) = (lane.own.wrapping_add(own), lane.pieces + calls);
    calls > 0
}
