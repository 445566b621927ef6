//! How a command fails.

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub const FAILURE: u8 = 1;
pub const REGRESSION: u8 = 3;

/// A mistake in the arguments that their parser cannot see.
pub fn usage(message: &str) -> Box<dyn std::error::Error> {
    let text = format!("{message}\n\nFor more information, try '--help'.\n");
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, text).into()
}
