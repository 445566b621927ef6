//! A study as JSON. Fields may be added but never renamed.

use ppamltracer_analysis::BenchVariant;
use serde_json::{Result, Value, json, to_value};

use super::changes::ranked;
use super::document::plain;
use super::lead::sentences;
use crate::study::{LineChange, Outcome, Rival, Study};

fn named(variant: &BenchVariant) -> Value {
    json!({"name": variant.name, "command": variant.command})
}

fn add_lines(json: &mut Value, rival: &Rival) {
    if let Some(models) = &rival.models {
        json["lines"] = json!(LineChange::between(models.each_ref()));
    }
}

pub fn json(Study { measure, outcome, gate, warnings }: &Study) -> Result<Value> {
    let own = match outcome {
        Outcome::Growth { parameter, programs } => json!({"parameter": parameter, "growth": programs}),
        Outcome::Changes { baseline, rivals, .. } if rivals.len() == 1 => {
            let mut json = to_value(&rivals[0].comparison)?;
            (json["before"], json["after"]) = (named(baseline), named(&rivals[0].variant));
            add_lines(&mut json, &rivals[0]);
            json
        }
        Outcome::Changes { baseline, rivals, .. } => {
            let entry = |(rival, rank): (Option<&Rival>, usize)| {
                let mut json = named(rival.map_or(baseline, |rival| &rival.variant));
                json["rank"] = rank.into();
                json["ratio"] = rival.map_or(Some(1.0), |rival| measure.headline(&rival.comparison).ratio).into();
                json["comparison"] = to_value(rival.map(|rival| &rival.comparison))?;
                if let Some(rival) = rival {
                    add_lines(&mut json, rival);
                }
                Ok(json)
            };
            let variants = ranked(rivals, measure).into_iter().zip(1..).map(entry).collect::<Result<Vec<_>>>()?;
            json!({"baseline": baseline.name, "variants": variants})
        }
    };
    let answer = match outcome {
        Outcome::Changes { lead, .. } => sentences(lead, measure).iter().map(|sentence| plain(sentence)).collect(),
        Outcome::Growth { .. } => Vec::new(),
    };
    let parts = [json!({"format": 1, "answer": answer, "gate": gate, "warnings": warnings}), to_value(measure)?, own];
    Ok(parts.iter().filter_map(Value::as_object).flat_map(|fields| fields.clone()).collect())
}
