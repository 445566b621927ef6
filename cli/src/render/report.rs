//! The page of one trace.

use ppamltracer_analysis::{Overview, Result, Summary, Trace};

use super::page::{asset, page_of_json};
use super::report_data;

const CHART_LIBRARY: &str = concat!("/*\n", asset!("uplot/LICENSE"), "*/\n", asset!("uplot/uPlot.iife.min.js"));

/// The page, with up to `max_blocks` blocks in its timeline, and the summary that it shows.
pub fn report(trace: &Trace, max_blocks: usize) -> Result<(String, Summary)> {
    let summary = report_data::summary(trace)?;
    let data = report_data::data(trace, &summary, &Overview::of(trace, &summary, max_blocks)?, None);
    Ok((report_page(&data.to_string(), false), summary))
}

pub fn report_page(json: &str, is_served: bool) -> String {
    let scripts = [
        CHART_LIBRARY,
        asset!("view.js"),
        asset!("gestures.js"),
        asset!("phases.js"),
        asset!("blocks.js"),
        asset!("server.js"),
        asset!("picture.js"),
        asset!("captions.js"),
        asset!("timeline.js"),
        asset!("flame.js"),
        asset!("charts.js"),
        asset!("chosen.js"),
        asset!("answer.js"),
        asset!("sections.js"),
        asset!("source.js"),
        asset!("models.js"),
        asset!("memory.js"),
        asset!("report.js"),
    ];
    page_of_json(&[asset!("uplot/uPlot.min.css")], &scripts, json, is_served)
}
