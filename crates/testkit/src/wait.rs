use std::time::Duration;

/// How long a test waits for anything. It is long, so that a loaded machine fails no test.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// Awaits `future`, and fails the test if that takes longer than [`DEADLINE`].
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    within_time(DEADLINE, what, future).await
}

/// As [`within`], for work that takes a good part of [`DEADLINE`] on an idle machine.
pub async fn within_time<T>(time: Duration, what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(time, future).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Asks `probe` until it has an answer, for state that announces no change.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    within(what, async {
        loop {
            if let Some(answer) = probe().await {
                return answer;
            }
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
    })
    .await
}
