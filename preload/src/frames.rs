//! A thread's calls as the hooks have seen them, from which it follows which ones a jump or an exception has left.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use ppamltracer_core::{MAX_DEPTH, Phase, as_guest};

use crate::events;

/// Where a call began. A function that is inlined has the `caller` and the `stack` of the one that it is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Site {
    pub function: usize,
    /// The return address.
    pub caller: usize,
    pub stack: usize,
}

#[derive(Clone, Copy)]
struct Frame {
    site: Site,
    /// `None` if the call is not recorded.
    phase: Option<Phase>,
}

/// A `setjmp`, and the calls that were open then.
#[derive(Clone, Copy)]
struct Landing {
    buffer: usize,
    depth: usize,
    innermost: Option<Site>,
}

/// What `makecontext` was given.
pub struct Coroutine {
    pub entry: usize,
    pub stack: Range<usize>,
    /// The context that is resumed when `entry` returns.
    pub link: usize,
}

/// The calls on one stack. The outermost comes first.
pub struct Frames {
    open: Vec<Frame>,
    landings: Vec<Landing>,
    /// `None` for a thread's own stack.
    pub task: Option<u64>,
    pub coroutine: Option<Coroutine>,
}

impl Frames {
    pub const fn new() -> Self {
        Self { open: Vec::new(), landings: Vec::new(), task: None, coroutine: None }
    }

    pub fn of_task(task: u64, coroutine: Option<Coroutine>) -> Self {
        Self { task: Some(task), coroutine, ..Self::new() }
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.open.len() < self.open.capacity()
    }

    /// `false` at the limit, or without the memory.
    pub fn grow(&mut self) -> bool {
        self.open.len() < MAX_DEPTH && self.open.try_reserve(64).is_ok()
    }

    /// Starts a call. It does nothing without room.
    #[inline(always)]
    pub fn begin(&mut self, mut site: Site, phase: Option<Phase>) {
        // Arguments that lie on the stack for a while must not make an inlined function look deeper than it is.
        site.stack = self.open.last().filter(|it| it.site.caller == site.caller).map_or(site.stack, |it| it.site.stack);
        if let Some(free) = self.open.spare_capacity_mut().first_mut() {
            free.write(Frame { site, phase });
            // A signal handler that jumps away must not find the length ahead of the frame.
            compiler_fence(SeqCst);
            // SAFETY: the next place has just been filled.
            unsafe { self.open.set_len(self.open.len() + 1) };
            if let Some(phase) = phase {
                events::start(phase, self.task);
            }
        }
    }

    /// Whether a new call fits with the open ones.
    #[inline(always)]
    pub fn expects(&self, new: Site) -> bool {
        !self.has_left_innermost(new) && !self.has_left_coroutine(new)
    }

    /// No hook shows the end of a coroutine whose entry is not instrumented, but a call on another stack does.
    #[inline(always)]
    pub fn has_left_coroutine(&self, new: Site) -> bool {
        self.open.is_empty() && self.coroutine.as_ref().is_some_and(|it| !it.stack.contains(&new.stack))
    }

    /// Whether the call of this function that has just ended was the whole of a coroutine.
    #[inline(always)]
    pub fn is_end_of_coroutine(&self, function: usize) -> bool {
        self.open.is_empty() && self.coroutine.as_ref().is_some_and(|it| it.entry == function)
    }

    /// Clang calls no hook when an exception leaves a function. A call that begins no deeper on the stack shows that.
    /// One that is above all others is on another stack, such as a signal handler's, and shows nothing.
    #[inline(always)]
    pub fn has_left_innermost(&self, new: Site) -> bool {
        let (Some(outermost), Some(Frame { site, .. })) = (self.open.first(), self.open.last()) else { return false };
        new.stack >= site.stack && new.caller != site.caller && new.stack < outermost.site.stack
    }

    /// The phase of the innermost call, if that is of this function.
    #[inline(always)]
    pub fn innermost_phase_if(&self, function: usize) -> Option<Option<Phase>> {
        self.open.last().filter(|frame| frame.site.function == function).map(|frame| frame.phase)
    }

    /// The frame goes after the stop, as it came before the start, so that every recorded call has one at each moment.
    #[inline(always)]
    pub fn end_innermost(&mut self, its_phase: Option<Phase>) {
        if let Some(phase) = its_phase {
            events::stop(phase, self.task);
        }
        self.open.pop();
    }

    /// After a hook was left halfway, the innermost frame's call may not have started, or may have stopped already.
    pub fn settle_innermost(&mut self) {
        let Some(phase) = self.open.last().and_then(|frame| frame.phase) else { return };
        let frames = self.open.iter().filter(|frame| frame.phase == Some(phase)).count();
        if phase.open_calls(self.task) < frames {
            self.open.pop();
        }
    }

    /// How many calls are around the innermost one of this function from that caller.
    pub fn depth_of(&self, function: usize, caller: usize) -> Option<usize> {
        self.open.iter().rposition(|frame| (frame.site.function, frame.site.caller) == (function, caller))
    }

    pub fn depth(&self) -> usize {
        self.open.len()
    }

    /// Stops all calls but so many.
    pub fn unwind_to(&mut self, depth: usize) {
        while let Some(frame) = self.open.last().filter(|_| self.open.len() > depth) {
            self.end_innermost(frame.phase);
        }
    }

    /// For a forked child. These calls are its parent's to end.
    pub fn disown(&mut self) {
        self.open.iter_mut().for_each(|frame| frame.phase = None);
    }

    fn landing_here(&self, buffer: usize) -> Landing {
        Landing { buffer, depth: self.open.len(), innermost: self.open.last().map(|frame| frame.site) }
    }

    /// Remembers a `setjmp`.
    pub fn mark_landing(&mut self, buffer: usize) {
        let has_room = self.landings.len() < self.landings.capacity();
        if !has_room && !as_guest(|| Ok(self.landings.try_reserve(16).is_ok())).unwrap_or(false) {
            return;
        }
        let new = self.landing_here(buffer);
        // Those in calls that have ended can no longer be jumped to.
        while self.landings.pop_if(|old| old.depth > new.depth).is_some() {}
        let kept = self.landings.iter().rposition(|old| old.depth < new.depth).map_or(0, |at| at + 1);
        match self.landings[kept..].iter_mut().find(|old| old.buffer == buffer || old.innermost != new.innermost) {
            Some(old) => *old = new,
            None => self.landings.push(new),
        }
    }

    /// For a context that was saved only to be made into a coroutine.
    pub fn forget_landing(&mut self, buffer: usize) {
        self.landings.pop_if(|landing| landing.buffer == buffer);
    }

    pub fn last_landing(&self) -> Option<usize> {
        self.landings.last().map(|landing| landing.buffer).filter(|&buffer| self.has_landing(buffer))
    }

    pub fn has_landing(&self, buffer: usize) -> bool {
        self.depth_of_landing(buffer).is_some()
    }

    /// Ends the calls that a jump to this buffer leaves. `false` if it does not land among these.
    pub fn land(&mut self, buffer: usize) -> bool {
        let Some(depth) = self.depth_of_landing(buffer) else { return false };
        self.unwind_to(depth);
        true
    }

    /// How many calls a jump to this buffer leaves open.
    fn depth_of_landing(&self, buffer: usize) -> Option<usize> {
        let still_stands = |landing: &Landing| {
            let innermost = landing.depth.checked_sub(1).and_then(|at| self.open.get(at));
            innermost.map(|frame| frame.site) == landing.innermost
        };
        self.landings.iter().rfind(|landing| landing.buffer == buffer && still_stands(landing)).map(|it| it.depth)
    }
}
