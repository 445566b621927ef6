//! The native methods of `com.galois.ppaml.tracer.Native`. Handles cross as `long`s, and text as
//! UTF-8 bytes, because JNI's own strings are modified UTF-8.

mod boundary;

use std::time::Duration;

use jni::EnvUnowned;
use jni::objects::{JByteArray, JClass};
use ppamltracer_core::{
    Binding, Counter, Given, Handle, Interval, NamedValues, Options, Phase, Resolution, Result, Size, Span, path_of,
};

use boundary::{Side, guard, with_bytes};

/// What two JNI calls add, roughly. Nothing is compiled yet when a tracer opens, so it is not measured.
const CALL_COST: Duration = Duration::from_nanos(20);
/// In place of a task id: the calling thread.
const NO_TASK: i64 = -1;

macro_rules! native {
    ($($symbol:ident($env:ident $(, $name:ident: $type:ty)*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "system" fn $symbol(mut $env: EnvUnowned<'_>, _: JClass<'_> $(, $name: $type)*) $(-> $result)? $body
    )*};
}

fn handle(tracer: i64) -> Handle {
    Handle::from_bits(tracer as u64)
}

#[inline(always)]
fn phase(tracer: i64, id: i64) -> Phase {
    Phase::from_bits([tracer as u64, id as u64])
}

/// Reads what `Values.encode` wrote: for each, a kind, a name and its content, lengths first.
fn decode(tracer: i64, encoded: Option<Vec<u8>>) -> NamedValues {
    fn sized<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
        let len = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
        rest.split_off(..len as usize)
    }
    let (mut values, mut rest) = (NamedValues::new(handle(tracer)), encoded.as_deref().unwrap_or_default());
    while let (Some(&kind), Some(name), Some(content)) = (rest.split_off_first(), sized(&mut rest), sized(&mut rest)) {
        match (kind, content.try_into()) {
            (b'i', Ok(bits)) => values.int(name, i64::from_be_bytes(bits)),
            (b'f', Ok(bits)) => values.float(name, f64::from_be_bytes(bits)),
            _ => values.text(name, content),
        }
    }
    values
}

fn open(resolution: i32, enabled: i32, [base, side_dir, run_id, max_size]: [Option<Vec<u8>>; 4]) -> Result<i64> {
    let [base, side_dir] = [base, side_dir].map(|path| path.map(|bytes| path_of(&bytes).to_owned()));
    let [run_id, max_size] = [run_id, max_size].map(|text| Some(String::from_utf8_lossy(&text?).into_owned()));
    let max_size = Size::bytes_in(max_size)?;
    let resolution = [Resolution::Microseconds, Resolution::Nanoseconds].get(resolution as usize).copied();
    let enabled = (enabled >= 0).then_some(enabled > 0);
    let options = Options::from(Given { base, resolution, enabled, side_dir, run_id, max_size }).binding(Binding {
        call_cost: CALL_COST,
        raises: true,
        ..Binding::default()
    });
    Ok(options.open()?.into_handle().to_bits() as i64)
}

native! {
    Java_com_galois_ppaml_tracer_Native_open(
        env, base: JByteArray<'_>, side_dir: JByteArray<'_>, run_id: JByteArray<'_>, max_size: JByteArray<'_>,
        resolution: i32, enabled: i32
    ) -> i64 {
        let texts = [&base, &side_dir, &run_id, &max_size];
        with_bytes(&mut env, Side::Entry, texts, |texts| open(resolution, enabled, texts))
    }

    Java_com_galois_ppaml_tracer_Native_flush(env, tracer: i64) {
        guard(&mut env, Side::Entry, || handle(tracer).flush())
    }

    Java_com_galois_ppaml_tracer_Native_close(env, tracer: i64) {
        guard(&mut env, Side::Entry, || handle(tracer).close())
    }

    Java_com_galois_ppaml_tracer_Native_phase(env, tracer: i64, name: JByteArray<'_>, file: JByteArray<'_>, line: i32) -> i64 {
        with_bytes(&mut env, Side::Entry, [&name, &file], |[name, file]| {
            let location = file.as_deref().map(|file| (file, line.max(0) as u32));
            Ok(handle(tracer).phase_at(name.unwrap_or_default(), location)?.to_bits()[1] as i64)
        })
    }

    Java_com_galois_ppaml_tracer_Native_counter(env, tracer: i64, name: JByteArray<'_>) -> i64 {
        with_bytes(&mut env, Side::Entry, [&name], |[name]| {
            Ok(handle(tracer).counter(name.unwrap_or_default())?.to_bits()[1] as i64)
        })
    }

    Java_com_galois_ppaml_tracer_Native_sample(env, tracer: i64, id: i64, value: f64) {
        guard(&mut env, Side::Entry, || Counter::from_bits([tracer as u64, id as u64]).sample(value))
    }

    Java_com_galois_ppaml_tracer_Native_nameLane(env, tracer: i64, task: i64, name: JByteArray<'_>) {
        with_bytes(&mut env, Side::Entry, [&name], |[name]| match (task, name) {
            (NO_TASK, name) => handle(tracer).name_lane(name.unwrap_or_default()),
            (task, Some(name)) => handle(tracer).name_task(task as u64, name),
            (task, None) => handle(tracer).release_task(task as u64),
        })
    }

    Java_com_galois_ppaml_tracer_Native_start(env, tracer: i64, id: i64) {
        guard(&mut env, Side::Entry, || phase(tracer, id).start())
    }

    Java_com_galois_ppaml_tracer_Native_stop(env, tracer: i64, id: i64) {
        guard(&mut env, Side::Exit, || phase(tracer, id).stop())
    }

    Java_com_galois_ppaml_tracer_Native_startTask(env, tracer: i64, id: i64, task: i64) {
        guard(&mut env, Side::Entry, || phase(tracer, id).on_task(task as u64).start())
    }

    Java_com_galois_ppaml_tracer_Native_stopTask(env, tracer: i64, id: i64, task: i64) {
        guard(&mut env, Side::Exit, || phase(tracer, id).on_task(task as u64).stop())
    }

    Java_com_galois_ppaml_tracer_Native_startWith(env, tracer: i64, id: i64, task: i64, values: JByteArray<'_>) {
        with_bytes(&mut env, Side::Entry, [&values], |[values]| {
            decode(tracer, values).put_on(phase(tracer, id).starting((task != NO_TASK).then_some(task as u64))).map(drop)
        })
    }

    Java_com_galois_ppaml_tracer_Native_stopWith(env, tracer: i64, id: i64, task: i64, values: JByteArray<'_>) {
        with_bytes(&mut env, Side::Exit, [&values], |[values]| {
            decode(tracer, values).put_on(phase(tracer, id).stopping((task != NO_TASK).then_some(task as u64))).map(drop)
        })
    }

    Java_com_galois_ppaml_tracer_Native_begin(env, tracer: i64, id: i64, lane: JByteArray<'_>, values: JByteArray<'_>) -> i64 {
        with_bytes(&mut env, Side::Entry, [&lane, &values], |[lane, values]| {
            Ok(decode(tracer, values).put_on(phase(tracer, id).beginning(lane.as_deref()))?[1] as i64)
        })
    }

    Java_com_galois_ppaml_tracer_Native_end(env, tracer: i64, span: i64, values: JByteArray<'_>) {
        with_bytes(&mut env, Side::Exit, [&values], |[values]| {
            decode(tracer, values).put_on(Span::ending([tracer as u64, span as u64])).map(drop)
        })
    }

    Java_com_galois_ppaml_tracer_Native_record(
        env, tracer: i64, id: i64, lane: JByteArray<'_>, since_epoch: bool, start: i64, end: i64, values: JByteArray<'_>
    ) {
        with_bytes(&mut env, Side::Entry, [&lane, &values], |[lane, values]| {
            let interval = if since_epoch { Interval::epoch } else { Interval::monotonic }(start as u64, end as u64);
            decode(tracer, values).put_on(phase(tracer, id).finished(&lane.unwrap_or_default(), interval)).map(drop)
        })
    }
}
