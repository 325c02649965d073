use clap::{Args, Subcommand, ValueEnum};
use remote_llm_protocol::Model;

#[derive(Subcommand)]
pub enum JobsAction {
    /// Start a job on a snapshot of the project, and print its id
    Start {
        /// The task; piped input is added to it
        prompt: Option<String>,
        /// Let the job change its copy; nothing changes here until `jobs apply`
        #[arg(long)]
        write: bool,
        /// Run this shell command in the job's copy afterwards
        #[arg(long, value_name = "COMMAND")]
        check: Option<String>,
        /// The job's name in lists
        #[arg(long)]
        title: Option<String>,
    },
    /// List this project's jobs (the default)
    List {
        /// Include the jobs of all your projects
        #[arg(long)]
        all: bool,
    },
    /// Show a job's state
    Status(JobArgument),
    /// Wait until a job ends, and fail if the job or its check failed
    Wait {
        #[command(flatten)]
        job: JobArgument,
        /// Give up after this long; the job goes on
        #[arg(long, value_name = "SECONDS")]
        timeout: Option<u64>,
    },
    /// Print what a job has said and done
    Logs {
        #[command(flatten)]
        job: JobArgument,
        /// Keep printing until the job ends
        #[arg(short, long)]
        follow: bool,
        /// Start after this cursor, which --json gives
        #[arg(long, default_value_t = 0)]
        cursor: u64,
    },
    /// Print a job's answer
    Result {
        #[command(flatten)]
        job: JobArgument,
        /// Print its changes as a unified diff, in place of the answer
        #[arg(long)]
        diff: bool,
    },
    /// Stop a job; what it has changed can still be applied
    Cancel(JobArgument),
    /// Give a finished job another prompt
    Resume {
        #[command(flatten)]
        job: JobArgument,
        /// The next task; piped input is added to it
        prompt: Option<String>,
    },
    /// Merge a job's changes into the project; `undo` reverts them
    Apply {
        #[command(flatten)]
        job: JobArgument,
        /// Make a new branch of its work, and leave your files alone
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
    },
    /// Remove a job from the server, with any change that was not applied
    Delete(JobArgument),
}

#[derive(Args)]
pub struct JobArgument {
    /// The job's id, or the start of it
    pub id: String,
}

#[derive(Args)]
pub struct ReviewArguments {
    /// Review everything since the merge base with REF [default: what is not committed]
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// Look for ways to attack or break the change
    #[arg(long)]
    pub red_team: bool,
    /// What to look at most
    #[arg(long, value_name = "TEXT")]
    pub focus: Option<String>,
    /// Exit with 1 if a finding has at least this severity
    #[arg(long, value_name = "SEVERITY", default_value = "low")]
    pub fail_on: Threshold,
    #[command(flatten)]
    pub round: RoundArguments,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Threshold {
    Low,
    Medium,
    High,
}

#[derive(Args)]
pub struct CompareArguments {
    /// The task for each model; piped input is added to it
    pub prompt: Option<String>,
    /// Run this shell command in each copy afterwards
    #[arg(long, value_name = "COMMAND")]
    pub check: Option<String>,
    #[command(flatten)]
    pub round: RoundArguments,
}

#[derive(Args)]
pub struct RoundArguments {
    /// The models, separated by commas [default: one of each agent that is ready, up to three]
    #[arg(long, value_delimiter = ',')]
    pub models: Vec<Model>,
    /// Cancel the models that are still at work after this long
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<u64>,
}
