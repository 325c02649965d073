//! Time and memory, and the statistics of samples.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

#[derive(Clone, Copy)]
pub struct Sample {
    pub wall: Duration,
    /// Of the whole machine, so of both ends and the relay. It comes in steps of 10 ms.
    pub cpu: Duration,
}

pub fn time(work: impl FnOnce() -> Result<()>) -> Result<Sample> {
    let (busy, started) = (busy_time()?, Instant::now());
    work()?;
    Ok(Sample { wall: started.elapsed(), cpu: busy_time()? - busy })
}

/// The value that `fraction` of the others lie below: 0.5 is the median.
pub fn percentile<T: Ord>(values: impl IntoIterator<Item = T>, fraction: f64) -> T {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort();
    let at = (values.len() as f64 * fraction) as usize;
    values.swap_remove(at.min(values.len() - 1))
}

/// With about three digits.
pub fn show(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds @ 0.02.. => format!("{:.0} ms", seconds * 1e3),
        seconds @ 0.001.. => format!("{:.1} ms", seconds * 1e3),
        seconds => format!("{:.0} µs", seconds * 1e6),
    }
}

/// A figure from the status of a running process, such as `VmRSS`.
pub fn megabytes(process: u32, name: &str) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let figure = status.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"));
    let kibibytes: u64 = figure.context("the process has ended")?[1..].trim().parse()?;
    Ok(kibibytes * 1024 / 1_000_000)
}

fn busy_time() -> Result<Duration> {
    let counters = std::fs::read_to_string("/proc/stat")?;
    let ticks = counters.lines().next().context("/proc/stat is empty")?.split_whitespace().skip(1);
    let ticks: Vec<u64> = ticks.map(str::parse).collect::<Result<_, _>>()?;
    let [user, nice, system, _idle, _waiting, interrupts, soft_interrupts, ..] = ticks[..] else {
        anyhow::bail!("/proc/stat has too few counters")
    };
    Ok(Duration::from_millis(10 * (user + nice + system + interrupts + soft_interrupts)))
}
