use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub turn_time: Duration,
    pub turn_output_bytes: u64,
    /// How long a sandbox outlives its last use.
    pub idle_time: Duration,
    pub retention: Duration,
    pub user_disk_bytes: u64,
    /// For a user who has no cap of their own.
    pub user_sessions: u32,
    pub user_connections: usize,
    /// How many agents may have been started ahead of their prompts.
    pub waiting_agents: usize,
    /// `None` follows from the size of the disk.
    pub disk_reserve_bytes: Option<u64>,
}
