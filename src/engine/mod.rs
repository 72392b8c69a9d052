//! From checked jobs to stored results: keys, plans, scheduling and executors. It knows no physics.

mod describe;
mod execute;
mod executor;
mod explain;
mod failure;
mod in_process;
mod outcome;
mod plan;
mod predecessors;
mod progress;
mod resolve;
mod schedule;
mod slots;
pub mod slurm;
mod states;
pub mod worker;

pub use executor::{Executor, RunContext, Work};
pub use outcome::{Outcome, Status};
pub use plan::{current, plan, refuse_oversized, usage_after};
pub use progress::say;
pub use schedule::Local;
pub use slots::Gpus;
