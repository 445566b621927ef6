//! The Rust driver. `test_conformance.py` describes its input.

use ppamltracer_core::{Interval, Result, Span, Tracer};

const START: u64 = 1_000_000_000_000_000_000;

fn decode(field: &str) -> String {
    let bytes = (1..field.len()).step_by(2).map(|at| u8::from_str_radix(&field[at..at + 2], 16).unwrap());
    String::from_utf8(bytes.collect()).unwrap()
}

fn perform(tracer: &Tracer, spans: &mut Vec<Option<Span>>, line: &str) -> Result<()> {
    let [operation, name, number, kind, text] = line.split(' ').collect::<Vec<_>>().try_into().unwrap();
    let (name, number, text, key) = (decode(name), number.parse::<i64>().unwrap(), decode(text), tracer.key("key")?);
    let values = match kind {
        "int" => vec![key.int(text.parse().unwrap())],
        "float" => vec![key.float(text.parse().unwrap())],
        "text" => vec![key.text(&text)],
        _ => vec![],
    };
    let phase = tracer.phase(&name)?;
    match operation {
        "start" => phase.start_with(&values),
        "stop" => phase.stop_with(&values),
        "begin" => phase.begin_on("spans", &values).map(|span| spans.push(Some(span))),
        "end" => spans[number as usize].take().unwrap().end_with(&values),
        "record" => phase.record("past", Interval::epoch(START, START.wrapping_add_signed(number)), &values),
        "sample" => tracer.counter(&name)?.sample(text.parse().unwrap()),
        _ => tracer.name_lane(&name),
    }
}

fn main() -> Result<()> {
    let tracer = Tracer::from_env().unwrap_or_else(|error| {
        eprintln!("{error}");
        std::process::exit(3)
    });
    let mut spans = Vec::new();
    for line in std::io::stdin().lines() {
        println!("{}", if perform(&tracer, &mut spans, &line.unwrap()).is_ok() { "ok" } else { "error" });
    }
    tracer.close()
}
