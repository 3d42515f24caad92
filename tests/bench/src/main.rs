//! Benchmarks of hrr beside the programs that it replaces. Each prints its figures as Markdown, and judges nothing.

mod deploy;
mod render;
mod usage;

use clap::Parser;

/// Benchmarks of hrr. Build the binary under test with `cargo build --release`, and use a quiet machine.
#[derive(Parser)]
enum Command {
    /// `hrr template` beside `helm template`: CPU time, memory, growth, and runaway charts
    Render(render::Args),
    /// The operator beside Flux, Helm's CLI and bare writes: time, CPU and memory for many releases
    Deploy(deploy::Args),
    #[command(hide = true)]
    Usage(usage::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Render(args) => render::run(&args),
        Command::Deploy(args) => deploy::run(&args),
        Command::Usage(args) => usage::report(&args),
    }
}
