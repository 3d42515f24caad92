//! Output for people: colour where it is wanted, aligned columns, and the choice of JSON or YAML instead.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// A format for programs.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    /// A document that ends in a line break.
    pub fn text(self, value: &Value) -> String {
        match self {
            Self::Json => format!("{value:#}\n"),
            Self::Yaml => hrr_render::to_yaml(value) + "\n",
        }
    }

    pub fn print(self, value: &impl Serialize) -> Result<()> {
        super::print(self.text(&serde_json::to_value(value)?))
    }
}

/// Text in a style. It comes from charts and clusters, so none of it may steer the terminal.
pub fn paint(style: Style, text: impl Display) -> String {
    let text = text.to_string().replace(|c: char| c.is_control() && c != '\t', " ");
    if text.is_empty() { text } else { format!("{style}{text}{style:#}") }
}

/// Prints lines, in colour only on a terminal and unless `NO_COLOR` or `CLICOLOR_FORCE` says otherwise.
pub fn show(lines: &[String]) -> Result<()> {
    let is_plain = anstream::AutoStream::choice(&std::io::stdout()) == anstream::ColorChoice::Never;
    let finish = |line: &String| match is_plain {
        true => format!("{}\n", anstream::adapter::strip_str(line)),
        false => format!("{line}\n"),
    };
    super::print_parts(lines.iter().map(finish))
}

/// Prints a line to standard error.
pub fn remark(text: impl Display) {
    use std::io::Write;
    // If standard error is closed, there is nowhere to report that.
    let _ = writeln!(std::io::stderr(), "{}", paint(PLAIN, text));
}

/// Indented rows in aligned columns.
pub fn table<const N: usize>(rows: &[[(Style, String); N]]) -> Vec<String> {
    let width = |cell: &(Style, String)| cell.1.chars().count();
    let widths: [_; N] =
        std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
    let line = |row: &[(Style, String); N]| {
        let cells = row.iter().zip(widths).map(|(cell, widest)| {
            format!("  {}{}", paint(cell.0, &cell.1), " ".repeat(widest - width(cell)))
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// The time since then in its largest unit, such as `45s` or `3d`.
pub fn age(then: Timestamp, now: Timestamp) -> String {
    match now.duration_since(then).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ 120..7200 => format!("{}m", seconds / 60),
        seconds @ 7200..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_steer_the_terminal() {
        assert_eq!(paint(PLAIN, "a\x1b[2Jb\r\nc\u{9b}"), "a [2Jb  c ");
    }

    #[test]
    fn columns_align_whatever_their_style() {
        let row = |a: &str, b: &str| [(PLAIN, a.to_owned()), (PLAIN, b.to_owned())];
        assert_eq!(table(&[row("é", "x"), row("long", "")]), ["  é     x", "  long"]);
    }
}
