//! What other crates could name in the first release, the hidden items included, must still compile for them.

#![allow(unused_imports)]

use std::path::{Path, PathBuf};

use ppamltracer_core::store::definitions::{self, Kind};
use ppamltracer_core::store::encode::{self, Data, Mark, Out, Tag, TimeFormat};
use ppamltracer_core::store::label::{Label, METHOD_VARIABLE, Method};
use ppamltracer_core::store::{
    Death, Ending, FORMAT, FileError, FileResult, Journal, Ledger, Locked, Note, OnFile, Paths, Recovered, StreamEntry,
    StreamView, TraceEntry, WriterEntry, WriterView, master_text, parse_master, random_id, run_id_from_environment,
};
use ppamltracer_core::{
    Clock, Counter, Error, ErrorKind, Handle, Interval, Key, MAX_DEPTH, MAX_NAME_LEN, MAX_TEXT_LEN, MAX_VALUES,
    NamedValues, Options, Phase, Resolution, Result, Scope, Span, Task, Tracer, Value, catch_panic, monotonic_ns,
    variable,
};

#[test]
fn a_binding_and_a_reader_of_the_first_release_still_work() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let base = folder.path().join("t");
    let tracer = Options::given(Some(base.clone()), None, Some(true), None, Some("run".into())).open()?.into_handle();
    let phase = Phase::from_bits(Handle::from_bits(tracer.to_bits()).phase("step")?.to_bits());
    let mut values = NamedValues::new(tracer);
    values.int(b"depth", 3);
    catch_panic(|| values.start(phase, None))?;
    if !phase.try_stop() {
        phase.stop()?;
    }
    let (paths, mut ledger) = (Paths::new(&base), Ledger::new(Paths::new(&base)));
    let journal: Journal = ledger.lock()?.journal().clone();
    assert!(journal.has_run("run") && journal.is_in_use(&paths) && !journal.is_settled(&paths));
    let mut expected = Vec::new();
    encode::key_value(Tag::new(4), Data::Int(3), &mut expected);
    encode::enter(Tag::new(1), &mut expected);
    let tail = &journal.view(&paths, 1)?.streams[0].tail;
    assert!(tail.windows(expected.len()).any(|text| text == expected));
    Ok(tracer.close()?)
}
