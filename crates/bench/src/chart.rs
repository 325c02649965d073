//! Our times beside the best peer's, as an SVG picture.

use std::fmt;
use std::time::Duration;

use crate::measure::show;

const WIDTH: usize = 760;
const BARS_START: usize = 150;
const LONGEST_BAR: f64 = 400.0;
const BAR_HEIGHT: usize = 17;
const GAP: usize = 12;
const TITLE_HEIGHT: usize = 44;
/// The peer's bar comes first.
const COLOURS: [&str; 3] = ["#afb8c1", "#0969da", "#54aeff"];

pub struct Chart {
    pub title: &'static str,
    pub groups: Vec<Group>,
}

/// Each group has its own scale, as times differ a hundredfold between them.
pub struct Group {
    pub label: String,
    pub bars: Vec<(&'static str, Duration)>,
}

impl fmt::Display for Chart {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let height_of = |group: &Group| group.bars.len() * BAR_HEIGHT + GAP;
        let height = TITLE_HEIGHT + self.groups.iter().map(height_of).sum::<usize>();
        writeln!(
            out,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%" height="100%" rx="6" fill="#fff"/>
<text x="12" y="26" font-size="14" font-weight="bold">{}</text>"##,
            self.title
        )?;
        let mut top = TITLE_HEIGHT;
        for group in &self.groups {
            let longest = group.bars.iter().map(|(_, time)| *time).max().unwrap_or_default();
            writeln!(out, r#"<text x="12" y="{}">{}</text>"#, top + 12, group.label)?;
            for (place, ((name, time), colour)) in group.bars.iter().zip(COLOURS).enumerate() {
                let y = top + place * BAR_HEIGHT;
                let width = (LONGEST_BAR * time.div_duration_f64(longest)).ceil() as usize;
                writeln!(
                    out,
                    r#"<rect x="{BARS_START}" y="{y}" width="{width}" height="15" fill="{colour}"/><text x="{}" y="{}">{} {name}</text>"#,
                    BARS_START + width + 6,
                    y + 12,
                    show(*time)
                )?;
            }
            top += height_of(group);
        }
        writeln!(out, "</svg>")
    }
}
