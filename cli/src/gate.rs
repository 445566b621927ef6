//! `--fail-above`.

use ppamltracer_analysis::Name;
use serde::Serialize;

#[derive(Serialize)]
pub struct Failure {
    /// Where there are more than two.
    pub variant: Option<String>,
    /// `None` for the whole program.
    pub phase: Option<Name>,
    /// Infinite for a count that was 0.
    pub percent: f64,
}

#[derive(Serialize)]
pub struct Gate {
    fail_above: f64,
    pub failed: bool,
    /// There were enough runs for it to fail.
    judged: bool,
    failures: Vec<Failure>,
    /// What is counted, unless it is time.
    #[serde(skip)]
    events: Option<String>,
}

impl Gate {
    pub fn new(fail_above: f64, events: Option<&str>, judged: bool, failures: Vec<Failure>) -> Self {
        Self { fail_above, failed: !failures.is_empty(), judged, failures, events: events.map(str::to_owned) }
    }

    fn change(&self, percent: &str) -> String {
        self.events.as_ref().map_or(format!("is {percent}% slower"), |events| format!("has {percent}% more {events}"))
    }

    pub fn faults(&self, whole: &'static str) -> impl Iterator<Item = String> {
        self.failures.iter().map(move |Failure { variant, phase, percent }| {
            let what = phase.as_ref().map_or(whole.to_owned(), Name::quoted);
            let variant = variant.as_ref().map_or(String::new(), |it| format!(" in {}", Name::new(it).quoted()));
            if let Some(events) = self.events.as_ref().filter(|_| percent.is_infinite()) {
                return format!("{what}{variant} has {events}, and had none");
            }
            let change = self.change(&format!("{percent:.*}", if self.events.is_some() { 2 } else { 1 }));
            format!("{what}{variant} {change}, above the limit of {}%", self.fail_above)
        })
    }

    /// The outcome, and then each failure. Only those hold the user's text.
    pub fn sentences(&self) -> Vec<String> {
        let outcome = match (self.failed, self.judged) {
            (true, _) => "The gate failed.".to_owned(),
            (_, false) => "The gate passed, but had too few runs to fail.".to_owned(),
            _ => format!("The gate passed: no phase {}.", self.change(&format!("surely over {}", self.fail_above))),
        };
        [outcome].into_iter().chain(self.faults("The whole program").map(|fault| fault + ".")).collect()
    }
}
