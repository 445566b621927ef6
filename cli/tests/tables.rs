//! Whole reports of a run with an injected clock. Set `UPDATE_SNAPSHOTS` to accept a change.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, fs};

use ppamltracer_core::{Clock, Options, Result};

fn record_run(base: &std::path::Path) -> Result<()> {
    let time = Arc::new(AtomicU64::new(0));
    let wait = |us: u64| time.fetch_add(us * 1000, Ordering::Relaxed);
    let tracer = Options::new().base(base).clock(Clock::Manual(time.clone())).open()?;
    let [chain, step, density, check] =
        ["chain", "step", "log-density", "check"].map(|name| tracer.phase_at(name, None).unwrap());
    let (depth, energy) = (tracer.key("depth")?, tracer.counter("energy")?);
    for (lane, slowness) in [("chain 1", 1), ("chain 2", 3), ("chain 3", 1)] {
        tracer.name_lane(lane)?;
        let _chain = chain.scope()?;
        for iteration in 0..400 {
            step.start()?;
            wait(15);
            for _ in 0..1 << (iteration % 3) {
                let _density = density.scope()?;
                wait(40 * slowness);
            }
            drop(check.scope()?);
            step.stop_with(&[depth.int(iteration % 3)])?;
            energy.sample(iteration as f64 / 8.0)?;
        }
    }
    step.stop()?;
    chain.start()?;
    wait(2000);
    tracer.close()
}

#[test]
fn reports_match_their_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    record_run(&folder.path().join("run")).unwrap();
    let mut transcript = String::new();
    for options in ["", " --tree", " --by lane", " --by depth", " --json"] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ppamltracer"));
        let output =
            command.current_dir(&folder).args(["summary", "run"]).args(options.split_whitespace()).output().unwrap();
        assert!(output.status.success());
        let warnings = if options.is_empty() { &output.stderr[..] } else { &[] };
        let text = String::from_utf8([&output.stdout, warnings].concat()).unwrap();
        let is_lasting = |line: &&str| !line.contains("\"pid\":") && !line.contains("\"host\":");
        let text = String::from_iter(text.split_inclusive('\n').filter(is_lasting));
        transcript += &format!("$ ppamltracer summary run{options}\n{text}\n");
    }
    let snapshot = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tables.txt");
    if env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(snapshot, &transcript).unwrap();
    }
    assert!(transcript == fs::read_to_string(snapshot).unwrap(), "the reports are now:\n{transcript}");
}
