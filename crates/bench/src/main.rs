//! Measures the real binaries beside their peers, and prints Markdown tables. `scripts/bench`
//! builds and starts this.

mod chart;
mod chat_socket;
mod findings;
mod measure;
mod neighbour;
mod openssh;
mod page;
mod rows;
mod sync;
mod table;

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::Parser;

#[derive(Parser)]
#[command(name = "scripts/bench")]
pub struct Options {
    /// The rows to measure [default: all]
    #[arg(value_parser = rows::ROWS.iter().map(|row| row.name).collect::<Vec<_>>())]
    rows: Vec<String>,
    /// Git repositories in the trees directory [default: each row's own]
    #[arg(long, value_delimiter = ',')]
    trees: Option<Vec<String>>,
    #[arg(long, value_delimiter = ',', default_value = "loopback,wan")]
    links: Vec<sync::Link>,
    /// The peers of the sync rows [default: all]
    #[arg(long, value_delimiter = ',')]
    peers: Option<Vec<sync::Peer>>,
    /// Samples of what takes seconds; quick things get five times as many
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Put the tables and charts into the docs
    #[arg(long, conflicts_with_all = ["trees", "links", "peers"])]
    write: bool,
    #[arg(long, env = "BENCH_TREES", value_name = "DIR")]
    trees_directory: PathBuf,
}

/// What a row is given.
pub struct Context {
    pub options: Options,
    /// For servers, relays and mocks. Rows themselves block.
    pub runtime: tokio::runtime::Runtime,
}

impl Context {
    pub fn trees<'a>(&'a self, usual: &[&'a str]) -> Vec<&'a str> {
        let named = self.options.trees.as_ref();
        named.map_or(usual.to_vec(), |trees| trees.iter().map(String::as_str).collect())
    }
}

fn main() -> Result<()> {
    let context = Context { options: Options::parse(), runtime: tokio::runtime::Runtime::new()? };
    let _inside = context.runtime.enter();
    let chosen = &context.options.rows;
    for row in rows::ROWS {
        if chosen.is_empty() || chosen.iter().any(|name| name == row.name) {
            let found = (row.measure)(&context).with_context(|| format!("in row {}", row.name))?;
            println!("### {}\n\n{}\n{}", row.title, found.table, found.verdicts);
            if context.options.write {
                page::write(row.name, &found)?;
            }
        }
    }
    Ok(())
}
