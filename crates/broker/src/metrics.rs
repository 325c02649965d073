//! Every label is a provider's name or a word from this crate, never a sandbox's input.

use prometheus::core::Collector;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGauge, Opts, Registry};
use remote_llm_protocol::Usage;

pub(crate) struct Metrics {
    pub calls: IntCounterVec,
    pub calls_waiting: IntGauge,
    pub calls_in_flight: IntGauge,
    pub response_seconds: HistogramVec,
    pub connections: IntCounterVec,
    pub removals: IntCounterVec,
    tokens: IntCounterVec,
}

impl Metrics {
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        let counter = |name: &str, help: &str, labels: &[&str]| {
            add(registry, IntCounterVec::new(Opts::new(name, help), labels)?)
        };
        let gauge = |name: &str, help: &str| add(registry, IntGauge::new(name, help)?);
        let response_seconds = HistogramOpts::new(
            "remote_llm_provider_response_seconds",
            "Time until a provider's response headers",
        )
        .buckets(prometheus::exponential_buckets(0.125, 2.0, 11)?);
        Ok(Self {
            calls: counter(
                "remote_llm_provider_calls_total",
                "Provider calls by how they ended",
                &["provider", "outcome"],
            )?,
            calls_waiting: gauge(
                "remote_llm_provider_calls_waiting",
                "Calls that wait for other calls' reservations to end",
            )?,
            calls_in_flight: gauge(
                "remote_llm_provider_calls_in_flight",
                "Calls that hold a reservation",
            )?,
            response_seconds: add(registry, HistogramVec::new(response_seconds, &["provider"])?)?,
            connections: counter(
                "remote_llm_command_connections_total",
                "Connections that commands asked the proxy for",
                &["outcome"],
            )?,
            removals: counter(
                "remote_llm_request_removals_total",
                "Fields, tools and headers taken out of requests, counted once a turn",
                &["provider", "kind"],
            )?,
            tokens: counter("remote_llm_tokens_total", "Tokens charged", &["provider", "kind"])?,
        })
    }

    /// Prometheus does not see the first increase of a counter that it has never seen at zero.
    pub fn start_counting(&self, provider: &str) {
        for outcome in ["metered", "estimated", "rejected", "refused", "limit_spent", "failed"] {
            self.calls.with_label_values(&[provider, outcome]);
        }
        self.count_tokens(provider, &Usage::default());
    }

    pub fn count_tokens(&self, provider: &str, usage: &Usage) {
        for (kind, tokens) in [
            ("input", usage.input),
            ("cache_read", usage.cache_read),
            ("cache_write", usage.cache_write),
            ("output", usage.output),
        ] {
            self.tokens.with_label_values(&[provider, kind]).inc_by(tokens);
        }
    }
}

/// Counts in a gauge for as long as it lives.
pub struct Counted(IntGauge);

impl Counted {
    pub fn new(gauge: &IntGauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

fn add<T: Collector + Clone + 'static>(registry: &Registry, metric: T) -> prometheus::Result<T> {
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
