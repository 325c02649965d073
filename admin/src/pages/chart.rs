//! The geometry of a stacked bar chart, in percent of its area, so that it fits any width.

use remote_llm_protocol::Dollars;

use super::show;
use crate::operations::overview::{Line, Measure, NAMED_LINES};

const MAX_LABELS: usize = 5;
/// In nanodollars. It puts the grid lines at least a cent apart.
const LEAST_COST_SCALE: u64 = 50_000_000;

pub struct Chart {
    /// The value at each grid line, and its distance from the top.
    pub grid: Vec<(String, f64)>,
    pub bars: Vec<Bar>,
    pub legend: Vec<Entry>,
}

pub struct Bar {
    pub left: f64,
    pub width: f64,
    pub label: Option<String>,
    /// What pointing at the bar shows.
    pub title: String,
    pub parts: Vec<Part>,
}

pub struct Part {
    pub top: f64,
    pub height: f64,
    pub color: usize,
}

pub struct Entry {
    pub name: String,
    pub link: Option<String>,
    pub color: usize,
    pub amount: String,
    pub percent: f64,
}

impl Chart {
    pub fn new(labels: &[String], lines: &[Line], measure: Measure) -> Self {
        let rows = Vec::from_iter(lines.iter().map(|line| line.amounts(measure)));
        let sums = Vec::from_iter(
            (0..labels.len()).map(|step| rows.iter().map(|row| row[step]).sum::<u64>()),
        );
        let (short, least): (fn(&u64) -> String, _) = match measure {
            Measure::Tokens => (show::tokens, 1),
            Measure::Cost => {
                (|nanos| dollars(nanos).trim_end_matches(".00").to_owned(), LEAST_COST_SCALE)
            }
        };
        let highest = sums.iter().copied().max().unwrap_or_default().max(least);
        let interval = round_interval(highest);
        let intervals = highest.div_ceil(interval);
        let scale = 100.0 / (intervals * interval) as f64;
        let legend = legend(lines, measure, sums.iter().sum());

        let (slot, stride) = (100.0 / labels.len() as f64, labels.len().div_ceil(MAX_LABELS));
        let bars = labels.iter().enumerate().map(|(step, label)| {
            let (mut top, mut parts) = (100.0, Vec::new());
            let mut title = format!("{label}: {}", short(&sums[step]));
            for (row, entry) in rows.iter().zip(&legend).filter(|(row, _)| row[step] > 0) {
                let height = row[step] as f64 * scale;
                top -= height;
                parts.push(Part { top, height, color: entry.color });
                title += &format!("\n{}: {}", entry.name, short(&row[step]));
            }
            let label = (step % stride == stride / 2).then(|| label.clone());
            Bar { left: slot * (step as f64 + 0.12), width: slot * 0.76, label, title, parts }
        });
        let bars = bars.collect();
        let grid = (0..=intervals).map(|line| line * interval);
        let grid = grid.map(|value| (short(&value), 100.0 - value as f64 * scale)).collect();
        Self { grid, bars, legend }
    }
}

fn dollars(nanos: &u64) -> String {
    Dollars::from_nanos(*nanos).to_string()
}

fn legend(lines: &[Line], measure: Measure, total: u64) -> Vec<Entry> {
    let exact = if measure == Measure::Cost { dollars } else { show::exact };
    let entries = lines.iter().enumerate().map(|(index, line)| {
        let sum = line.amounts(measure).iter().sum();
        Entry {
            name: line.name.clone().unwrap_or_else(|| "All others".to_owned()),
            link: line.user.as_ref().map(|user| format!("/users/{user}")),
            color: if line.name.is_some() { index } else { NAMED_LINES },
            amount: exact(&sum),
            percent: sum as f64 * 100.0 / total.max(1) as f64,
        }
    });
    entries.collect()
}

/// 1, 2 or 5 times a power of ten, of which at most five reach `highest`.
fn round_interval(highest: u64) -> u64 {
    let least = highest.div_ceil(5);
    let power = 10_u64.pow(least.ilog10());
    [1, 2, 5]
        .map(|digit| digit * power)
        .into_iter()
        .find(|round| *round >= least)
        .unwrap_or(10 * power)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_stack_against_a_round_scale() {
        let line = |tokens: [u64; 2]| Line {
            name: None,
            user: None,
            tokens: tokens.into(),
            cost: Vec::new(),
        };
        let chart = Chart::new(
            &["a".into(), "b".into()],
            &[line([500, 0]), line([250, 100])],
            Measure::Tokens,
        );
        let grid: Vec<_> = chart.grid.iter().map(|(value, _)| value.as_str()).collect();
        assert_eq!(grid, ["0", "200", "400", "600", "800"]);
        let parts: Vec<_> =
            chart.bars[0].parts.iter().map(|part| (part.top, part.height)).collect();
        assert_eq!(parts, [(37.5, 62.5), (6.25, 31.25)]);
        assert_eq!(chart.bars[1].parts.len(), 1);
    }
}
