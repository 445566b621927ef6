//! A model's costs by line, as a back end has measured them, and the notes that they become.

use std::collections::BTreeMap;
use std::path::Path;

use ppamltracer_format::fact::Fact;
use ppamltracer_format::gradient::{GradientNote, Line, Model};
use serde::{Deserialize, Serialize};

/// Up to so many lines between two that have costs are kept too, so that the page can show the model whole.
const LONGEST_GAP: u32 = 12;
const LONGEST_TEXT: usize = 300;

/// What is left in `--auto`'s folder for each model.
#[derive(Default, Serialize, Deserialize)]
pub struct Measurement {
    /// The whole.
    pub model: Model,
    /// Each place once, and without its text.
    pub lines: Vec<Line>,
    /// The text of each file that the lines are in.
    pub sources: BTreeMap<String, String>,
}

impl Measurement {
    pub(super) fn into_facts(self) -> Vec<Fact> {
        let mut lines = BTreeMap::from_iter(self.lines.into_iter().map(|line| (line.place.clone(), line)));
        let places = Vec::from_iter(lines.keys().flatten().cloned());
        for ((file, from), (next_file, to)) in places.iter().zip(places.iter().skip(1)) {
            if file == next_file && to - from <= LONGEST_GAP {
                for place in (from + 1..*to).map(|number| Some((file.clone(), number))) {
                    lines.insert(place.clone(), Line { place, ..Line::default() });
                }
            }
        }
        let texts = BTreeMap::from_iter(self.sources.iter().map(|(file, text)| (file, Vec::from_iter(text.lines()))));
        for line in lines.values_mut() {
            let text = line.place.as_ref().and_then(|(file, at)| texts.get(file)?.get(at.checked_sub(1)? as usize));
            line.text = text.map(|text| text.chars().take(LONGEST_TEXT).collect()).unwrap_or_default();
        }

        let notes = [GradientNote::Model(self.model)].into_iter().chain(lines.into_values().map(GradientNote::Line));
        let mut facts = Vec::from_iter(notes.filter_map(|it| serde_json::to_string(&it).ok()).map(Fact::Gradient));
        let in_no_file = self.sources.into_iter().filter(|(file, _)| !Path::new(file).is_file());
        facts.extend(in_no_file.map(|(file, text)| Fact::Source { file, text }));
        facts
    }
}
