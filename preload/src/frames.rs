//! A thread's calls as the hooks have seen them, from which it follows which ones a jump or an exception has left.

use ppamltracer_core::{MAX_DEPTH, Phase};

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

/// The outermost comes first.
pub struct Frames {
    open: Vec<Frame>,
    landings: Vec<Landing>,
}

impl Frames {
    pub const fn new() -> Self {
        Self { open: Vec::new(), landings: Vec::new() }
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.open.len() < self.open.capacity()
    }

    /// `false` at the limit, or without the memory.
    pub fn grow(&mut self) -> bool {
        self.open.len() < MAX_DEPTH && self.open.try_reserve(64).is_ok()
    }

    /// It does nothing without room.
    #[inline(always)]
    pub fn push(&mut self, mut site: Site, phase: Option<Phase>) {
        // Arguments that lie on the stack for a while must not make an inlined function look deeper than it is.
        site.stack = self.open.last().filter(|it| it.site.caller == site.caller).map_or(site.stack, |it| it.site.stack);
        if let Some(free) = self.open.spare_capacity_mut().first_mut() {
            free.write(Frame { site, phase });
            // SAFETY: the next place has just been filled.
            unsafe { self.open.set_len(self.open.len() + 1) };
        }
    }

    /// Clang calls no hook when an exception leaves a function. A call that begins no deeper on the stack shows that.
    /// One that is above all others is on another stack, such as a signal handler's, and shows nothing.
    #[inline(always)]
    pub fn has_left_innermost(&self, new: Site) -> bool {
        let (Some(outermost), Some(Frame { site, .. })) = (self.open.first(), self.open.last()) else { return false };
        new.stack >= site.stack && new.caller != site.caller && new.stack < outermost.site.stack
    }

    /// Ends the innermost call if it is this one, and gives its phase.
    #[inline(always)]
    pub fn pop_if(&mut self, function: usize) -> Option<Option<Phase>> {
        self.open.pop_if(|frame| frame.site.function == function).map(|frame| frame.phase)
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
        while self.open.len() > depth {
            // A failure is counted in the trace.
            let _ = self.open.pop().and_then(|frame| frame.phase).map(Phase::stop);
        }
    }

    /// For a forked child. These calls are its parent's to end.
    pub fn disown(&mut self) {
        self.open.iter_mut().for_each(|frame| frame.phase = None);
    }

    fn landing_here(&self, buffer: usize) -> Landing {
        Landing { buffer, depth: self.open.len(), innermost: self.open.last().map(|frame| frame.site) }
    }

    pub fn has_room_to_land(&self) -> bool {
        self.landings.len() < self.landings.capacity()
    }

    pub fn grow_landings(&mut self) -> bool {
        self.landings.try_reserve(16).is_ok()
    }

    /// There must be room.
    pub fn mark_landing(&mut self, buffer: usize) {
        let new = self.landing_here(buffer);
        // Those in calls that have ended can no longer be jumped to.
        while self.landings.pop_if(|old| old.depth > new.depth).is_some() {}
        let kept = self.landings.iter().rposition(|old| old.depth < new.depth).map_or(0, |at| at + 1);
        match self.landings[kept..].iter_mut().find(|old| old.buffer == buffer || old.innermost != new.innermost) {
            Some(old) => *old = new,
            None => self.landings.push(new),
        }
    }

    /// How many calls a jump to this buffer leaves open.
    pub fn depth_of_landing(&self, buffer: usize) -> Option<usize> {
        let still_stands = |landing: &Landing| {
            let innermost = landing.depth.checked_sub(1).and_then(|at| self.open.get(at));
            innermost.map(|frame| frame.site) == landing.innermost
        };
        self.landings.iter().rfind(|landing| landing.buffer == buffer && still_stands(landing)).map(|it| it.depth)
    }
}
