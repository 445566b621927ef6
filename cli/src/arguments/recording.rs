//! The arguments that say how a program is recorded.

use clap::{Args, ValueEnum};
use ppamltracer_core::Size;

#[derive(Args, Clone, Default)]
pub struct Recording {
    /// The length of a tick [default: $PPAMLTRACER_RESOLUTION, or us]
    #[arg(long, value_parser = ["us", "ns"])]
    pub resolution: Option<String>,
    /// Keep a trace within this size, such as 100MB, with figures for every call [default: $PPAMLTRACER_MAX_SIZE]
    #[arg(long, value_name = "SIZE")]
    pub max_size: Option<Size>,
    /// Trace a program that has no marks: Python's samplers, and code built with -finstrument-functions
    #[arg(long, value_name = "MORE", num_args = 0..=1, require_equals = true)]
    pub auto: Option<Option<More>>,
    /// As --auto, and record each call of your own functions, or of those that match; ! excludes; may be repeated
    #[arg(long, value_name = "PATTERN", num_args = 0..=1, default_missing_value = "")]
    pub functions: Option<Vec<String>>,
}

/// What `--auto` does besides.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum More {
    /// Afterwards, divide the cost of the model's gradient among its lines
    Lines,
    /// The same, by random variable
    Variables,
}

impl More {
    /// As it is typed.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lines => "lines",
            Self::Variables => "variables",
        }
    }
}

impl Recording {
    pub fn is_auto(&self) -> bool {
        self.auto.is_some() || self.functions.is_some()
    }
}
