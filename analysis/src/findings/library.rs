//! Whose words a remedy is in.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Library {
    Pymc,
    Nutpie,
    Numpyro,
    Stan(Front),
    Other,
}

/// How Stan was called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Front {
    CmdStan,
    CmdStanPy,
    CmdStanR,
    Rstan,
    Brms,
    Rstanarm,
}

impl Library {
    pub fn of(name: Option<&str>) -> Self {
        match name {
            Some("pymc") => Self::Pymc,
            Some("nutpie") => Self::Nutpie,
            Some("numpyro") => Self::Numpyro,
            Some("stan" | "cmdstan") => Self::Stan(Front::CmdStan),
            Some("cmdstanpy") => Self::Stan(Front::CmdStanPy),
            Some("cmdstanr") => Self::Stan(Front::CmdStanR),
            Some("rstan") => Self::Stan(Front::Rstan),
            Some("brms") => Self::Stan(Front::Brms),
            Some("rstanarm") => Self::Stan(Front::Rstanarm),
            _ => Self::Other,
        }
    }

    /// Whether its models are R's formulas, whose Stan code the user does not write.
    pub fn has_formulas(self) -> bool {
        matches!(self, Self::Stan(Front::Brms | Front::Rstanarm))
    }

    /// The user's call of the sampler, with these arguments. They are spelt for PyMC and nutpie, NumPyro and CmdStanPy.
    pub fn call(self, [pymc, numpyro, stan]: [&str; 3]) -> Option<String> {
        match self {
            Self::Pymc => Some(format!("pm.sample(..., {pymc})")),
            Self::Nutpie => Some(format!("nutpie.sample(..., {pymc})")),
            Self::Numpyro => Some(format!("MCMC({numpyro})")),
            Self::Stan(front) => Some(front.call(stan)),
            Self::Other => None,
        }
    }
}

impl Front {
    /// From CmdStanPy's arguments.
    pub fn call(self, arguments: &str) -> String {
        let pairs = arguments.split(", ").filter_map(|argument| argument.split_once('='));
        let spelt = Vec::from_iter(pairs.map(|(name, value)| self.argument(name, value)));
        match self {
            Self::CmdStan => format!("./MODEL sample {} ...", spelt.join(" ")),
            Self::CmdStanPy => format!("model.sample(..., {arguments})"),
            Self::CmdStanR => format!("model$sample(..., {})", spelt.join(", ")),
            Self::Rstan => format!("sampling(..., {})", spelt.join(", ")),
            Self::Brms => format!("brm(..., {})", spelt.join(", ")),
            Self::Rstanarm => format!("stan_glm(..., {})", spelt.join(", ")),
        }
    }

    fn argument(self, name: &str, value: &str) -> String {
        // These front ends count warm-up among their iterations.
        let with_warm_up = value.parse::<u64>().unwrap_or(0).saturating_add(1000);
        match (self, name) {
            (Self::CmdStan, "iter_warmup") => format!("num_warmup={value}"),
            (Self::CmdStan, "iter_sampling") => format!("num_samples={value}"),
            (Self::CmdStan, "adapt_delta") => format!("adapt delta={value}"),
            (Self::CmdStan, "metric") => format!("algorithm=hmc metric={}", value.trim_matches('"')),
            (Self::CmdStan, "inits") => format!("init={value}"),
            (Self::CmdStan, "chains") => format!("num_chains={value}"),
            (Self::CmdStan, "parallel_chains" | "threads_per_chain") => format!("num_threads={value}"),
            (Self::CmdStan, _) => format!("{name}={value}"),
            (Self::CmdStanR | Self::Brms, "inits") => format!("init = {value}"),
            (Self::CmdStanPy | Self::CmdStanR, _) | (Self::Rstanarm, "adapt_delta") => format!("{name} = {value}"),
            (_, "inits") => format!("init_r = {value}"),
            (_, "iter_warmup") => format!("warmup = {value}, iter = {with_warm_up}"),
            (_, "iter_sampling") => format!("warmup = 1000, iter = {with_warm_up}"),
            (_, "adapt_delta" | "metric") => format!("control = list({name} = {value})"),
            (_, "parallel_chains") => format!("cores = {value}"),
            (_, "threads_per_chain") => "threads = NULL".to_owned(),
            _ => format!("{name} = {value}"),
        }
    }
}
