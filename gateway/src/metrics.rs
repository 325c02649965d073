use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounterVec, IntGauge, Opts, Registry};
use remote_llm_protocol::Failure;

pub struct Metrics {
    pub sockets: IntGauge,
    pub sandboxes: IntGauge,
    pub running_turns: IntGauge,
    pub turns: IntCounterVec,
    pub turn_seconds: Histogram,
    pub save_seconds: HistogramVec,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Result<Self, Failure> {
        let register = || -> prometheus::Result<Self> {
            let turns = Opts::new("remote_llm_turns_total", "Turns that have ended");
            let seconds = HistogramOpts::new("remote_llm_turn_seconds", "How long turns took")
                .buckets(prometheus::exponential_buckets(0.025, 4.0, 10)?);
            let saves = HistogramOpts::new("remote_llm_save_seconds", "Saves to the object store");
            let metrics = Self {
                save_seconds: HistogramVec::new(saves, &["outcome"])?,
                sockets: IntGauge::new("remote_llm_sockets", "Connected clients")?,
                sandboxes: IntGauge::new("remote_llm_sandboxes", "Sessions with a sandbox")?,
                running_turns: IntGauge::new("remote_llm_running_turns", "Turns that run now")?,
                turns: IntCounterVec::new(turns, &["agent", "outcome"])?,
                turn_seconds: Histogram::with_opts(seconds)?,
            };
            for gauge in [&metrics.sockets, &metrics.sandboxes, &metrics.running_turns] {
                registry.register(Box::new(gauge.clone()))?;
            }
            registry.register(Box::new(metrics.turns.clone()))?;
            registry.register(Box::new(metrics.turn_seconds.clone()))?;
            registry.register(Box::new(metrics.save_seconds.clone()))?;
            Ok(metrics)
        };
        register().map_err(|error| Failure::because("could not register metrics", &error))
    }
}
