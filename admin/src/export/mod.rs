//! Files to download, as CSV that a spreadsheet opens safely.

mod audit;
pub mod usage;

use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

/// It makes Excel read the file as UTF-8.
const MARK: &str = "\u{feff}";

fn download(title: &str, body: impl Into<Body>) -> Response {
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (CONTENT_DISPOSITION, attachment(title)),
    ];
    (headers, body.into()).into_response()
}

/// `start` comes before the lines.
fn csv(start: &str, lines: impl IntoIterator<Item = impl Serialize>) -> Vec<u8> {
    let mut writer =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::from(start));
    for line in lines {
        writer.serialize(line).expect("a line is plain values, written to memory");
    }
    writer.into_inner().expect("memory can be written")
}

/// Names the file after `title`, of which only letters and digits stay.
fn attachment(title: &str) -> String {
    let words = title.split(|character: char| !character.is_alphanumeric());
    let name = format!("{}.csv", Vec::from_iter(words.filter(|word| !word.is_empty())).join("-"));
    let ascii = name.replace(|character: char| !character.is_ascii(), "_");
    let encoded = String::from_iter(url::form_urlencoded::byte_serialize(name.as_bytes()));
    format!("attachment; filename=\"{ascii}\"; filename*=UTF-8''{encoded}")
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. Where
/// it splits at `;` or a tab in place of `,`, what follows those starts a cell too.
fn as_text(text: &str) -> String {
    let cells = text.split_inclusive([';', '\t', '\r', '\n']);
    let formula =
        |cell: &str| cell.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    cells.flat_map(|cell| [if formula(cell) { "'" } else { "" }, cell]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_starts_a_formula() {
        for (name, cell) in
            [("=1+1", "'=1+1"), (" @x", "' @x"), ("a;-1", "a;'-1"), ("web-team", "web-team")]
        {
            assert_eq!(as_text(name), cell);
        }
    }
}
