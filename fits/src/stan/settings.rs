//! What the comments of a chain's file say. CmdStan writes `name = value (Default)`, and rstan `name=value`.

use crate::epoch::epoch_ns;

/// Those that the chains of one fit have in common.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Common {
    pub model: String,
    pub method: Option<String>,
    pub data_file: Option<String>,
    pub warm_up: u64,
    pub draws: Option<u64>,
    pub thin: u64,
    pub saves_warm_up: bool,
    pub has_no_parameters: bool,
    pub max_depth: Option<f64>,
    pub target_acceptance: Option<String>,
    pub metric: Option<String>,
    /// How many chains its process runs.
    pub chains: u64,
    pub is_of_rstan: bool,
}

#[derive(Debug, Default)]
pub struct Settings {
    pub common: Common,
    pub id: Option<u64>,
    pub seed: Option<String>,
    /// In nanoseconds since 1970, but only to the second.
    pub began_ns: Option<u64>,
    pub profile_file: Option<String>,
    pub stanc_flags: String,
    /// How many unconstrained parameters there are.
    pub dimensions: Option<usize>,
    pub warm_up_seconds: Option<f64>,
    pub sampling_seconds: Option<f64>,
    /// The adapter for R gives rstan's draws as doubles, so many of one column after another.
    pub binary_rows: Option<u64>,
    /// rstan counts warm-up among its iterations.
    iterations: Option<u64>,
    /// The last line that was a single word, such as `data` or `output`.
    section: String,
    is_metric_next: bool,
}

impl Settings {
    /// `comment` is a line without its `#`.
    pub fn take(&mut self, comment: &str) {
        // A spreadsheet fills each line up with commas.
        let comment = comment.trim().trim_end_matches(',');
        if std::mem::replace(&mut self.is_metric_next, comment.ends_with("inverse mass matrix:")) {
            self.dimensions = Some(comment.split(',').count());
        }
        if let Some((name, value)) = comment.split_once('=') {
            return self.set(name.trim(), value.trim_end_matches("(Default)").trim());
        }
        let seconds = |text: &str| text.parse().ok().filter(|seconds: &f64| (0.0..1e9).contains(seconds));
        match Vec::from_iter(comment.split_whitespace().take(6))[..] {
            [.., time, "seconds", "(Warm-up)"] => self.warm_up_seconds = seconds(time),
            [time, "seconds", "(Sampling)"] => self.sampling_seconds = seconds(time),
            [word] => word.clone_into(&mut self.section),
            // rstan's first line names its method.
            ["Samples" | "Sample", "Generated" | "generated", "by", "Stan", ..] if comment.contains("ariational") => {
                self.common.method = Some("variational".to_owned());
            }
            ["Point", "Estimate", ..] => self.common.method = Some("optimize".to_owned()),
            _ => {}
        }
    }

    fn set(&mut self, name: &str, value: &str) {
        // No chain is this long, and sums of such counts cannot overflow.
        let number = value.parse::<u64>().ok().filter(|&number| number < 1 << 48);
        let (common, text) = (&mut self.common, Some(value.to_owned()).filter(|text| !text.is_empty()));
        match name {
            "model" => common.model = value.to_owned(),
            "method" => common.method = text,
            "file" if self.section == "data" => common.data_file = text,
            "num_warmup" => common.warm_up = number.unwrap_or(0),
            "warmup" => {
                common.warm_up = number.unwrap_or(0);
                common.is_of_rstan = true;
            }
            "iter" => self.iterations = number,
            "num_samples" => common.draws = number,
            "thin" => common.thin = number.unwrap_or(1),
            "save_warmup" => common.saves_warm_up = matches!(value, "1" | "true"),
            "algorithm" | "sampler_t" => common.has_no_parameters |= value.eq_ignore_ascii_case("fixed_param"),
            "max_depth" | "max_treedepth" => common.max_depth = value.parse().ok(),
            "delta" | "adapt_delta" => common.target_acceptance = text,
            "metric" => common.metric = text,
            "num_chains" => common.chains = number.unwrap_or(1),
            "id" | "chain_id" => self.id = number,
            "seed" => self.seed = text,
            "start_datetime" => self.began_ns = moment_in(value),
            "profile_file" => self.profile_file = text,
            "stancflags" => value.clone_into(&mut self.stanc_flags),
            "binary_rows" => self.binary_rows = number,
            _ => {}
        }
        if self.common.is_of_rstan {
            self.common.draws = self.iterations.and_then(|all| all.checked_sub(self.common.warm_up));
        }
    }

    /// Such as `optimize`, if it has no Markov chain.
    pub fn other_method(&self) -> Option<&str> {
        self.common.method.as_deref().filter(|&method| method != "sample")
    }

    /// The sampler for a model without parameters ignores the setting.
    pub fn warm_up(&self) -> u64 {
        if self.common.has_no_parameters { 0 } else { self.common.warm_up }
    }

    pub fn draws(&self) -> u64 {
        self.common.draws.unwrap_or(0)
    }

    pub fn thin(&self) -> u64 {
        self.common.thin.max(1)
    }

    pub fn warm_up_rows(&self) -> u64 {
        if self.common.saves_warm_up { self.warm_up().div_ceil(self.thin()) } else { 0 }
    }

    pub fn draw_rows(&self) -> u64 {
        self.draws().div_ceil(self.thin())
    }

    /// Which iteration a row is of, counting from 1.
    pub fn iteration_of(&self, row: u64) -> u64 {
        match row.checked_sub(self.warm_up_rows()) {
            None => row * self.thin() + 1,
            Some(draw) => self.warm_up() + draw * self.thin() + 1,
        }
    }

    /// Stan's own times for warm-up and for sampling, once the chain has ended.
    pub fn stage_ns(&self) -> Option<(u64, u64)> {
        Some(((self.warm_up_seconds? * 1e9) as u64, (self.sampling_seconds? * 1e9) as u64))
    }
}

/// From such as `2026-01-31 19:39:16 UTC`.
fn moment_in(text: &str) -> Option<u64> {
    let time = humantime::parse_rfc3339_weak(text.strip_suffix(" UTC")?).ok()?;
    Some(epoch_ns(time)).filter(|&ns| ns < u64::MAX / 2)
}
