use clap::{Args, Subcommand, ValueEnum};
use remote_llm_protocol::Model;

#[derive(Subcommand)]
pub enum JobsAction {
    /// Start one on a snapshot of the project, and print its id; piped input joins the prompt
    Start {
        prompt: Option<String>,
        /// Let it change its copy; nothing changes here until `jobs apply`
        #[arg(long)]
        write: bool,
        /// Run this shell command in its copy afterwards
        #[arg(long, value_name = "COMMAND")]
        check: Option<String>,
        /// What lists call it
        #[arg(long)]
        title: Option<String>,
    },
    /// List this project's jobs; the default
    List {
        /// Those of all your projects
        #[arg(long)]
        all: bool,
    },
    /// Show where it stands
    Status(JobArgument),
    /// Wait for its end, and fail if it or its check did
    Wait {
        #[command(flatten)]
        job: JobArgument,
        /// Give up after this long; the job goes on
        #[arg(long, value_name = "SECONDS")]
        timeout: Option<u64>,
    },
    /// Print what it has said and done
    Logs {
        #[command(flatten)]
        job: JobArgument,
        /// Go on until it ends
        #[arg(short, long)]
        follow: bool,
        /// Start after this cursor, which --json gives
        #[arg(long, default_value_t = 0)]
        cursor: u64,
    },
    /// Print its answer
    Result {
        #[command(flatten)]
        job: JobArgument,
        /// Print its changes as a unified diff, in place of the answer
        #[arg(long)]
        diff: bool,
    },
    /// End it; what it has changed can still be applied
    Cancel(JobArgument),
    /// Give a finished job another prompt
    Resume {
        #[command(flatten)]
        job: JobArgument,
        prompt: Option<String>,
    },
    /// Bring its changes into the project, merged with yours; `undo` reverts them
    Apply {
        #[command(flatten)]
        job: JobArgument,
        /// Make a new branch of its work, and leave your files alone
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
    },
    /// Remove it from the server, with any change that was not applied
    Delete(JobArgument),
}

#[derive(Args)]
pub struct JobArgument {
    /// The job's id, or the start of it
    pub id: String,
}

#[derive(Args)]
pub struct ReviewArguments {
    /// Review all since the merge base with this [default: what is not committed]
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// Look for ways to attack or break the change
    #[arg(long)]
    pub red_team: bool,
    /// What to look at most
    #[arg(long, value_name = "TEXT")]
    pub focus: Option<String>,
    /// The least severity that makes the exit status 1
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
    /// Piped input joins it
    pub prompt: Option<String>,
    /// Run this shell command in each copy afterwards
    #[arg(long, value_name = "COMMAND")]
    pub check: Option<String>,
    #[command(flatten)]
    pub round: RoundArguments,
}

#[derive(Args)]
pub struct RoundArguments {
    /// With commas between [default: one of each agent that is ready, up to three]
    #[arg(long, value_delimiter = ',')]
    pub models: Vec<Model>,
    /// Cancel the models that are still at work after this long
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<u64>,
}
