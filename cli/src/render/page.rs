//! One HTML file that holds its data, style and scripts, and may load nothing else.

use serde::Serialize;
use serde_json::Value;

use crate::format::{harmless, shorten};

/// A file of the `page` folder.
macro_rules! asset {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/page/", $name))
    };
}
pub(crate) use asset;

/// Longer names are shortened, so that a page's size has a bound.
const MAX_TEXT_WIDTH: usize = 400;

/// With the common style and scripts first.
pub fn page(styles: &[&str], scripts: &[&str], data: &impl Serialize) -> String {
    page_of_json(styles, scripts, &serde_json::to_string(data).expect("a page's data has only text for keys"), false)
}

/// A page that `is_served` may ask its server for more.
pub fn page_of_json(styles: &[&str], scripts: &[&str], json: &str, is_served: bool) -> String {
    // Inside a script element, only "<" can end the text.
    let data = json.replace('<', "\\u003c");
    let (styles, server) = (styles.concat(), if is_served { "; connect-src 'self'" } else { "" });
    let scripts: String = [asset!("common.js"), asset!("table.js")]
        .iter()
        .chain(scripts)
        .map(|script| format!("<script>\n{script}</script>\n"))
        .collect();
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:{server}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>ppamltracer</title>
<style>
{styles}{}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<main></main>
<script id="data" type="application/json">{data}</script>
{scripts}</html>
"#,
        asset!("style.css"),
    )
}

/// As JSON whose texts are harmless and of bounded length.
pub fn displayable(data: &impl Serialize) -> Value {
    fn tidy(value: &mut Value) {
        match value {
            Value::String(text) => *text = shorten(&harmless(text), MAX_TEXT_WIDTH),
            Value::Array(items) => items.iter_mut().for_each(tidy),
            Value::Object(fields) => fields.values_mut().for_each(tidy),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(data).expect("a page's data has only text for keys");
    tidy(&mut value);
    value
}
