//! The private half of the Node package. `index.js` checks argument types, and has the classes.

#![allow(missing_docs)]

mod error;
mod events;

use std::time::Duration;

use napi::bindgen_prelude::{BigInt, Either3};
use napi_derive::napi;
use ppamltracer_core::{Binding, Counter, Event, Given, Handle, Interval, NamedValues, Options, Phase, Size, Span};

use error::{Result, guard};

/// What two calls through Node-API add, roughly. Nothing is compiled yet when a tracer opens, so it is not measured.
const CALL_COST: Duration = Duration::from_nanos(30);

/// Keys with their values. A `bigint` is an integer. `None` if `index.js` has refused them, and is about to throw.
type Pairs = Option<Vec<(String, Either3<BigInt, f64, String>)>>;

fn record(event: Event<'_>, pairs: Pairs) -> Result<[u64; 2]> {
    let Some(pairs) = pairs else { return guard(|| event.lose_values()).map(|()| [0; 2]) };
    let mut values = NamedValues::new(event.tracer());
    for (key, value) in pairs {
        match value {
            Either3::A(int) => values.int(key.as_bytes(), int.get_i64().0),
            Either3::B(float) => values.float(key.as_bytes(), float),
            Either3::C(text) => values.text(key.as_bytes(), text.as_bytes()),
        }
    }
    guard(|| values.put_on(event))
}

#[napi(object)]
pub struct Settings {
    pub base: Option<String>,
    pub resolution: Option<String>,
    pub enabled: Option<bool>,
    pub side_dir: Option<String>,
    pub run_id: Option<String>,
    pub max_size: Option<String>,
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
        let Settings { base, resolution, enabled, side_dir, run_id, max_size } = settings;
        let max_size = Size::bytes_in(max_size)?;
        let resolution = resolution.map(|text| text.parse()).transpose()?;
        let [base, side_dir] = [base, side_dir].map(|path| path.map(Into::into));
        let options = Options::from(Given { base, resolution, enabled, side_dir, run_id, max_size }).binding(Binding {
            call_cost: CALL_COST,
            raises: true,
            ..Binding::default()
        });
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
        record(self.0.starting(task_of(lane)), values).map(drop)
    }

    #[napi]
    pub fn stop(&self, lane: u32, values: Pairs) -> Result<()> {
        record(self.0.stopping(task_of(lane)), values).map(drop)
    }

    /// Returns a reservation, unless the call has been stopped already.
    #[napi]
    pub fn reserve(&self, lane: u32) -> Result<Option<BigInt>> {
        guard(|| Ok(self.0.reserve(task_of(lane))?.map(BigInt::from)))
    }

    #[napi]
    pub fn stop_reserved(&self, lane: u32, reservation: BigInt) -> Result<()> {
        guard(|| self.0.stop_reserved(task_of(lane), reservation.get_u64().1))
    }

    #[napi]
    pub fn begin(&self, lane: Option<String>, values: Pairs) -> Result<NativeSpan> {
        let lane = lane.as_deref().map(str::as_bytes);
        record(self.0.beginning(lane), values).map(NativeSpan)
    }

    #[napi]
    pub fn record(&self, lane: String, since_epoch: bool, start: BigInt, end: BigInt, values: Pairs) -> Result<()> {
        let interval =
            if since_epoch { Interval::epoch } else { Interval::monotonic }(start.get_u64().1, end.get_u64().1);
        record(self.0.finished(lane.as_bytes(), interval), values).map(drop)
    }
}

/// Unlike the core's span, it does not end when dropped: the collector's timing is not the program's.
#[napi]
pub struct NativeSpan([u64; 2]);

#[napi]
impl NativeSpan {
    #[napi]
    pub fn end(&self, values: Pairs) -> Result<()> {
        record(Span::ending(self.0), values).map(drop)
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
