//! Benchmarks of hrr beside the programs that it replaces. Each prints its figures as Markdown, and judges nothing.

mod deploy;
mod features;
mod parallel;
mod plot;
mod process;
mod render;
mod stage;
mod usage;
mod watch;

use clap::Parser;

/// Benchmarks of hrr. Build it with `cargo build --locked --release -p hrr`, and use a quiet machine.
#[derive(Parser)]
enum Command {
    /// `hrr template` beside `helm template`: CPU time, memory, growth, and runaway charts
    Render(render::Args),
    /// The operator beside Flux, Helm's CLI and bare writes: time, CPU and memory for many releases
    Deploy(deploy::Args),
    /// Each other feature on a small and a large input, beside its counterpart in Helm or kubectl
    Features(features::Args),
    /// Draws the table of `deploy` as an SVG bar chart
    Plot(plot::Args),
    #[command(hide = true)]
    Usage(usage::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Render(args) => render::run(&args),
        Command::Deploy(args) => deploy::run(&args),
        Command::Features(args) => features::run(&args),
        Command::Plot(args) => plot::run(&args),
        Command::Usage(args) => usage::report(&args),
    }
}
