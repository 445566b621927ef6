//! A stream under a size budget. Its text goes to the events file while the budget has room, and then into figures.

use std::collections::BTreeMap;
use std::sync::Arc;

use ppamltracer_format::fold::{Checkpoint, Folder, Prefix};

use crate::base::FileResult;
use crate::files::{NEGLIGIBLE_LEN, Side};

/// What a stream needs of the writer that it belongs to.
pub trait BudgetOwner: Send + Sync {
    /// Takes the `needed` bytes for whole events, and the `spare` ones too if it can. Returns how many it has got.
    fn spend(&self, needed: u64, spare: u64) -> FileResult<Option<u64>>;
    /// Replaces the stream's figures file.
    fn save(&self, stream: u32, checkpoint: &Checkpoint) -> FileResult<()>;
    fn mark_folded(&self, stream: u32) -> FileResult<()>;
    fn trace_id(&self) -> u64;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The events file may grow to this length.
    Whole(u64),
    /// The folder has read text that no file covers yet.
    Unsaved,
    Logged,
}

pub struct Budget {
    account: Arc<dyn BudgetOwner>,
    stream: u32,
    /// It reads all the text from the start, so that turning to figures needs no pause to catch up.
    folder: Folder,
    stage: Stage,
}

impl Budget {
    pub fn new(account: Arc<dyn BudgetOwner>, stream: u32, allowance: u64, opening: &[u8]) -> Self {
        let mut folder = Folder::new(allowance);
        folder.follow(opening);
        Self { account, stream, folder, stage: Stage::Whole(0) }
    }

    /// Whether the events file may grow from the length `base` to `end`.
    pub fn admits(&mut self, base: u64, end: u64, is_last: bool) -> FileResult<bool> {
        let Stage::Whole(granted) = self.stage else { return Ok(false) };
        if end > granted && end - base > if is_last { NEGLIGIBLE_LEN } else { 0 } {
            // Asking for more than is needed keeps the notes few.
            let got = self.account.spend(end - granted, if is_last { 0 } else { end / 8 })?;
            self.stage = got.map_or(Stage::Unsaved, |got| Stage::Whole(granted + got));
        }
        Ok(self.stage != Stage::Unsaved)
    }

    /// For text that it has admitted.
    pub fn follow(&mut self, text: &[u8]) {
        self.folder.follow(text);
    }

    /// For text that it has not, and that starts at the offset `base`. After a failure it may be given again.
    ///
    /// # Safety
    /// As for [`Side::log`].
    pub unsafe fn fold(&mut self, base: u64, text: &[u8], side: &Side) -> FileResult<()> {
        let (unread, end) = (&text[(self.folder.len() - base) as usize..], base + text.len() as u64);
        self.folder.fold(unread);
        // SAFETY: the caller's promise is passed on.
        let mut log = || unsafe { side.log(&self.folder.changes(end).encode(self.account.trace_id())) };
        if self.stage != Stage::Logged || !(unread.is_empty() || log()) {
            let is_new = std::mem::replace(&mut self.stage, Stage::Unsaved) == Stage::Unsaved;
            self.account.save(self.stream, &self.folder.checkpoint(end))?;
            is_new.then(|| self.account.mark_folded(self.stream)).transpose()?;
            side.clear_log();
            self.stage = Stage::Logged;
        }
        Ok(())
    }

    pub fn is_folding(&self) -> bool {
        !matches!(self.stage, Stage::Whole(_))
    }

    /// The phases that are open on each lane, outermost first.
    pub fn open_calls(&self) -> BTreeMap<u32, Vec<u32>> {
        let mut open = BTreeMap::<_, Vec<_>>::new();
        self.folder.open_calls().for_each(|(lane, phase, _)| open.entry(lane).or_default().push(phase));
        open
    }

    /// Ends a folded stream at `tick`. `write` puts the kept calls at an offset of the events file. Returns its length.
    pub fn finish(
        self,
        tick: u64,
        first_lane: u32,
        write: impl FnOnce(u64, &[u8]) -> FileResult<u64>,
    ) -> FileResult<u64> {
        let finished = self.folder.finish(tick);
        let len = write(finished.prefix.len, &finished.text(first_lane))?;
        let checkpoint = Checkpoint::of_ended(finished.figures, Prefix { len, ..finished.prefix });
        self.account.save(self.stream, &checkpoint).map(|()| len)
    }
}
