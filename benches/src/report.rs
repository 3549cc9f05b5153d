//! The results of a run, as a Markdown table or JSON.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

/// A contender's column.
#[derive(Serialize)]
pub struct Column {
    /// The contender's name.
    pub name: &'static str,
    /// What its runtime says of itself.
    pub description: String,
    /// Whether anyhip is measured against it.
    pub peer: bool,
}

/// How one contender did on one kernel.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    /// Its results were right.
    Timed {
        /// The figure in the table.
        median_ms: f64,
        /// Every timed launch, in order.
        launches_ms: Vec<f64>,
    },
    /// It gave an error or a wrong result.
    Failed {
        /// What went wrong.
        error: String,
    },
}

impl Outcome {
    /// Sums up the launch times, of which there is at least one.
    pub fn new(result: anyhow::Result<Vec<Duration>>) -> Self {
        match result {
            Ok(times) => {
                let launches_ms: Vec<f64> =
                    times.iter().map(|time| time.as_secs_f64() * 1e3).collect();
                let mut sorted = launches_ms.clone();
                sorted.sort_by(f64::total_cmp);
                Self::Timed {
                    median_ms: sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]),
                    launches_ms,
                }
            }
            Err(error) => Self::Failed { error: format!("{error:#}") },
        }
    }

    /// The median time, unless it failed.
    pub fn median_ms(&self) -> Option<f64> {
        match self {
            Self::Timed { median_ms, .. } => Some(*median_ms),
            Self::Failed { .. } => None,
        }
    }
}

/// A kernel's row.
#[derive(Serialize)]
pub struct Row {
    /// The kernel's name.
    pub kernel: &'static str,
    /// One for each contender.
    pub outcomes: Vec<Outcome>,
}

/// A whole run. `Display` gives Markdown.
#[derive(Serialize)]
pub struct Report {
    /// For each contender.
    pub threads: usize,
    /// Turns that each contender had on each kernel.
    pub rounds: usize,
    /// Of the inputs.
    pub seed: u64,
    /// The contenders that ran.
    pub contenders: Vec<Column>,
    /// The peers that are not installed.
    pub absent: Vec<&'static str>,
    /// The kernels that ran.
    pub kernels: Vec<Row>,
}

impl Report {
    /// One sentence for each kernel that a contender failed.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        self.kernels.iter().flat_map(|row| {
            row.outcomes.iter().zip(&self.contenders).filter_map(|(outcome, contender)| {
                match outcome {
                    Outcome::Failed { error } => {
                        Some(format!("{} failed on {}: {error}", row.kernel, contender.name))
                    }
                    Outcome::Timed { .. } => None,
                }
            })
        })
    }

    /// The table, column by column: times, then each peer's time over each anyhip's.
    fn columns(&self) -> Vec<Vec<String>> {
        let time = |row: &Row, contender: usize| row.outcomes[contender].median_ms();
        let named = |peer: bool| {
            self.contenders.iter().enumerate().filter(move |(_, column)| column.peer == peer)
        };

        let kernels = self.kernels.iter().map(|row| row.kernel);
        let mut columns = vec![
            ["kernel"]
                .into_iter()
                .chain(kernels)
                .chain(["geometric mean"])
                .map(String::from)
                .collect(),
        ];
        for (index, contender) in self.contenders.iter().enumerate() {
            columns.push(self.figures(contender.name.into(), "", |row| time(row, index)));
        }
        for (theirs, peer) in named(true) {
            for (ours, anyhip) in named(false) {
                let heading =
                    format!("{} / {}", peer.name, anyhip.name.trim_start_matches("anyhip-"));
                columns.push(
                    self.figures(heading, "x", |row| Some(time(row, theirs)? / time(row, ours)?)),
                );
            }
        }
        columns
    }

    /// A heading, a figure for each kernel, and their geometric mean if none is missing.
    fn figures(
        &self,
        heading: String,
        unit: &str,
        figure: impl Fn(&Row) -> Option<f64>,
    ) -> Vec<String> {
        let mut figures: Vec<Option<f64>> = self.kernels.iter().map(figure).collect();
        let logarithms: Option<f64> = figures.iter().map(|figure| figure.map(f64::ln)).sum();
        figures.push(logarithms.map(|sum| (sum / figures.len() as f64).exp()));
        let cells = figures.iter().map(|figure| {
            figure.map_or("failed".into(), |figure| {
                format!("{figure:.*}{unit}", if figure < 0.1 { 4 } else { 2 })
            })
        });
        [heading].into_iter().chain(cells).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { threads, rounds, seed, .. } = self;
        writeln!(
            f,
            "Median milliseconds for a launch and its share of a wait (threads: {threads}, rounds: {rounds}, seed: {seed})."
        )?;
        writeln!(f, "A ratio above 1 means that anyhip is faster.\n")?;

        let columns = self.columns();
        let widths: Vec<usize> =
            columns.iter().map(|cells| cells.iter().map(String::len).fold(0, usize::max)).collect();
        for line in 0..columns[0].len() {
            write!(f, "| {:<1$} |", columns[0][line], widths[0])?;
            for (cells, width) in columns.iter().zip(&widths).skip(1) {
                write!(f, " {:>width$} |", cells[line])?;
            }
            if line == 0 {
                write!(f, "\n|-{}-|", "-".repeat(widths[0]))?;
                widths[1..].iter().try_for_each(|&width| write!(f, "-{}:|", "-".repeat(width)))?;
            }
            writeln!(f)?;
        }

        writeln!(f)?;
        self.contenders
            .iter()
            .try_for_each(|column| writeln!(f, "- {}: {}", column.name, column.description))?;
        self.absent
            .iter()
            .try_for_each(|name| writeln!(f, "- {name}: absent; scripts/peers installs it"))?;
        self.failures().try_for_each(|failure| writeln!(f, "- {failure}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timed(milliseconds: &[u64]) -> Outcome {
        Outcome::new(Ok(milliseconds.iter().copied().map(Duration::from_millis).collect()))
    }

    fn report(last: Outcome) -> String {
        let column = |name, peer| Column { name, description: "a CPU".into(), peer };
        let kernels = vec![
            Row { kernel: "first", outcomes: vec![timed(&[9, 1, 1]), timed(&[1, 3])] },
            Row { kernel: "second", outcomes: vec![last, timed(&[32])] },
        ];
        let contenders = vec![column("anyhip-gfx90a", false), column("pocl", true)];
        Report { threads: 2, rounds: 1, seed: 0, contenders, absent: vec!["intel"], kernels }
            .to_string()
    }

    #[test]
    fn the_table_has_medians_ratios_and_geometric_means() {
        let table = "\
| kernel         | anyhip-gfx90a |  pocl | pocl / gfx90a |
|----------------|--------------:|------:|--------------:|
| first          |          1.00 |  2.00 |         2.00x |
| second         |          4.00 | 32.00 |         8.00x |
| geometric mean |          2.00 |  8.00 |         4.00x |
";
        let report = report(timed(&[4]));
        assert!(report.contains(table) && report.contains("- intel: absent"), "{report}");
    }

    #[test]
    fn a_failure_leaves_no_mean() {
        let report = report(Outcome::new(Err(anyhow::anyhow!("wrong"))));
        assert!(
            report.contains("| geometric mean |        failed |  8.00 |        failed |"),
            "{report}"
        );
        assert!(report.contains("- second failed on anyhip-gfx90a: wrong"), "{report}");
    }
}
