//! Bar charts of the first table of a Markdown page, as one SVG. Its colours suit a light and a dark background.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

/// The first so many columns of figures are drawn, two abreast.
const PANELS: usize = 4;
const BAR_WIDTH: usize = 200;
const FIGURE_WIDTH: usize = 70;
const LETTER_WIDTH: usize = 7;
const LINE: usize = 24;
const GREY: &str = "#737b85";
const BLUE: &str = "#2f81f7";

/// The arguments of `hrr-bench plot`.
#[derive(clap::Args)]
pub struct Args {
    /// A Markdown page whose first table is that of `deploy`
    page: PathBuf,
}

/// Prints the picture.
pub fn run(Args { page }: &Args) -> Result<()> {
    let text =
        fs::read_to_string(page).with_context(|| format!("cannot read {}", page.display()))?;
    print!("{}", draw(&text)?);
    Ok(())
}

fn draw(page: &str) -> Result<String> {
    let table: Vec<Vec<&str>> = page
        .lines()
        .skip_while(|line| !line.starts_with('|'))
        .map_while(|line| line.trim_end().strip_prefix('|')?.strip_suffix('|'))
        .map(|line| line.split('|').map(|cell| cell.trim_matches([' ', '*'])).collect())
        .collect();
    let [titles, _, rows @ ..] = &table[..] else { bail!("the page has no table") };
    ensure!(
        table.iter().all(|row| row.len() > PANELS),
        "the table needs {PANELS} columns of figures"
    );
    let label_width =
        LETTER_WIDTH * rows.iter().map(|row| row[0].chars().count()).max().unwrap_or(0) + 12;
    let (width, height) = (label_width + BAR_WIDTH + FIGURE_WIDTH, LINE * (rows.len() + 2));
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" \
         font-family=\"sans-serif\" font-size=\"13\" fill=\"{GREY}\">\n",
        2 * width,
        PANELS / 2 * height,
    );
    for panel in 0..PANELS {
        let (column, left, top) =
            (panel + 1, panel % 2 * width + label_width, panel / 2 * height + LINE);
        writeln!(
            svg,
            r#"<text x="{left}" y="{top}" font-weight="bold">{}</text>"#,
            escape(titles[column])
        )?;
        let bars = rows.iter().filter(|row| !row[column].is_empty()).map(|row| {
            let figure = row[column].replace(',', "").parse::<f64>();
            Ok((row, figure.with_context(|| format!("`{}` is no number", row[column]))?))
        });
        let bars = bars.collect::<Result<Vec<_>>>()?;
        let longest = bars.iter().map(|(_, figure)| *figure).fold(0.0, f64::max);
        for (place, (row, figure)) in bars.into_iter().enumerate() {
            let (y, length) =
                (top + LINE * (place + 1), (figure / longest * BAR_WIDTH as f64).max(1.0));
            let colour = if row[0].starts_with("hrr") { BLUE } else { GREY };
            writeln!(
                svg,
                r#"<g fill="{colour}" transform="translate({left} {y})"><text x="-8" text-anchor="end">{}</text><rect y="-13" width="{length:.0}" height="16"/><text x="{:.0}">{}</text></g>"#,
                escape(row[0]),
                length + 6.0,
                row[column],
            )?;
        }
    }
    Ok(svg + "</svg>\n")
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_in_proportion_and_an_empty_cell_has_none() {
        let svg = draw("Text\n| | a | b | c | d |\n|-|-|-|-|-|\n| x | 250 | | | |\n| y | 1,000 | | | |\n\n| z |").unwrap();
        let widths: Vec<_> = svg
            .split(r#"<rect y="-13" width=""#)
            .skip(1)
            .map(|rest| rest.split('"').next().unwrap())
            .collect();
        assert_eq!(widths, ["50", "200"]);
    }
}

/// `HRR_UPDATE=1 cargo test --workspace generated::` rewrites the picture, with the other generated files.
#[cfg(test)]
mod generated {
    use super::*;

    #[test]
    fn the_plot_shows_the_table_in_the_docs() {
        let page = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../docs/benchmarks.md");
        let (wanted, picture) =
            (draw(&fs::read_to_string(&page).unwrap()).unwrap(), page.with_extension("svg"));
        if std::env::var_os("HRR_UPDATE").is_some() {
            fs::write(&picture, &wanted).unwrap();
        }
        assert!(
            fs::read_to_string(picture).unwrap_or_default() == wanted,
            "docs/benchmarks.svg is stale. Run `HRR_UPDATE=1 cargo test --workspace generated::`"
        );
    }
}
