//! The `ppamltracer` command.

fn main() -> std::process::ExitCode {
    ppamltracer_cli::main(std::env::args_os()).into()
}
