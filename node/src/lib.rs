//! The private half of the Node package. `index.js` checks argument types, and has the classes.

#![allow(missing_docs)]

mod events;

use std::time::Duration;

use napi::bindgen_prelude::{BigInt, Either3};
use napi_derive::napi;
use ppamltracer_core::{Counter, ErrorKind, Handle, Interval, NamedValues, Options, Phase, Span, catch_panic};

/// What two calls through Node-API add, roughly. It informs the overhead warning.
const CALL_COST: Duration = Duration::from_nanos(30);

/// The status of a `napi::Error` becomes the `code` of what is thrown.
type Result<T> = napi::Result<T, &'static str>;
/// Keys with their values. A `bigint` is an integer.
type Pairs = Vec<(String, Either3<BigInt, f64, String>)>;

fn code_of(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::BaseUnset => "ERR_TRACER_BASE_UNSET",
        ErrorKind::Setting => "ERR_TRACER_SETTING",
        ErrorKind::Argument => "ERR_TRACER_ARGUMENT",
        ErrorKind::Open => "ERR_TRACER_OPEN",
        ErrorKind::Define => "ERR_TRACER_DEFINE",
        ErrorKind::Record => "ERR_TRACER_RECORD",
        ErrorKind::Close => "ERR_TRACER_CLOSE",
        ErrorKind::Closed => "ERR_TRACER_CLOSED",
    }
}

/// A panic that reached Node would abort it.
#[inline(always)]
fn guard<T>(body: impl FnOnce() -> ppamltracer_core::Result<T>) -> Result<T> {
    catch_panic(body).map_err(|error| napi::Error::new(code_of(error.kind()), error))
}

fn named(tracer: Handle, pairs: Pairs) -> NamedValues {
    let mut values = NamedValues::new(tracer);
    for (key, value) in pairs {
        match value {
            Either3::A(int) => values.int(key.as_bytes(), int.get_i64().0),
            Either3::B(float) => values.float(key.as_bytes(), float),
            Either3::C(text) => values.text(key.as_bytes(), text.as_bytes()),
        }
    }
    values
}

#[napi(object)]
pub struct Settings {
    pub base: Option<String>,
    pub resolution: Option<String>,
    pub enabled: Option<bool>,
    pub side_dir: Option<String>,
    pub run_id: Option<String>,
}

#[napi]
pub struct NativeTracer(Handle);

#[napi]
impl NativeTracer {
    #[napi]
    pub fn phase(&self, name: String, file: String, line: u32) -> Result<NativePhase> {
        guard(|| self.0.phase_at(name, Some((file.as_bytes(), line))).map(NativePhase))
    }

    #[napi]
    pub fn counter(&self, name: String) -> Result<NativeCounter> {
        guard(|| self.0.counter(name).map(NativeCounter))
    }

    #[napi]
    pub fn name_lane(&self, name: String) -> Result<()> {
        guard(|| self.0.name_lane(name))
    }

    #[napi]
    pub fn flush(&self) -> Result<()> {
        guard(|| self.0.flush())
    }

    #[napi]
    pub fn close(&self) -> Result<()> {
        guard(|| self.0.close())
    }
}

#[napi]
pub fn open(settings: Settings) -> Result<NativeTracer> {
    guard(|| {
        let Settings { base, resolution, enabled, side_dir, run_id } = settings;
        let resolution = resolution.map(|text| text.parse()).transpose()?;
        let options = Options::given(base.map(Into::into), resolution, enabled, side_dir.map(Into::into), run_id)
            .binding_cost(CALL_COST)
            .raising();
        Ok(NativeTracer(options.open()?.into_handle()))
    })
}

#[napi]
pub struct NativePhase(Phase);

/// Lane 0 is the thread's own, and any other is a task's.
fn task_of(lane: u32) -> Option<u64> {
    (lane != 0).then_some(lane.into())
}

#[napi]
impl NativePhase {
    #[napi]
    pub fn words(&self) -> Vec<u32> {
        events::words(self.0)
    }

    #[napi]
    pub fn start(&self, lane: u32, values: Pairs) -> Result<()> {
        guard(|| named(self.0.tracer(), values).start(self.0, task_of(lane)))
    }

    #[napi]
    pub fn stop(&self, lane: u32, values: Pairs) -> Result<()> {
        guard(|| named(self.0.tracer(), values).stop(self.0, task_of(lane)))
    }

    /// Returns a ticket, unless the call has been stopped already.
    #[napi]
    pub fn reserve(&self, lane: u32) -> Result<Option<BigInt>> {
        guard(|| Ok(self.0.reserve(task_of(lane))?.map(BigInt::from)))
    }

    #[napi]
    pub fn stop_reserved(&self, lane: u32, ticket: BigInt) -> Result<()> {
        guard(|| self.0.stop_reserved(task_of(lane), ticket.get_u64().1))
    }

    #[napi]
    pub fn begin(&self, lane: Option<String>, values: Pairs) -> Result<NativeSpan> {
        let lane = lane.as_deref().map(str::as_bytes);
        guard(|| Ok(NativeSpan(named(self.0.tracer(), values).begin(self.0, lane)?.into_bits())))
    }

    #[napi]
    pub fn record(&self, lane: String, since_epoch: bool, start: BigInt, end: BigInt, values: Pairs) -> Result<()> {
        let interval =
            if since_epoch { Interval::epoch } else { Interval::monotonic }(start.get_u64().1, end.get_u64().1);
        guard(|| named(self.0.tracer(), values).record(self.0, lane.as_bytes(), interval))
    }
}

/// Unlike the core's span, it does not end when dropped: the collector's timing is not the program's.
#[napi]
pub struct NativeSpan([u64; 2]);

#[napi]
impl NativeSpan {
    #[napi]
    pub fn end(&self, values: Pairs) -> Result<()> {
        guard(|| named(Handle::from_bits(self.0[0]), values).end(Span::from_bits(self.0)))
    }
}

#[napi]
pub struct NativeCounter(Counter);

#[napi]
impl NativeCounter {
    #[napi]
    pub fn sample(&self, value: f64) -> Result<()> {
        guard(|| self.0.sample(value))
    }
}
